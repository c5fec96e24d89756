"""What a run learns: descriptors of whole shapes, or correspondence between their points."""

from pipeline.config import MethodSettings
from pipeline.tasks.correspondence import CorrespondenceTask
from pipeline.tasks.task import Task

TASKS = {"correspondence": CorrespondenceTask()}


def task_for(settings: MethodSettings) -> Task:
    return TASKS.get(settings.recipe, Task())
