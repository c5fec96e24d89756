"""The settings that a user gave, and what they are checked against before a run is planned."""

from typing import Any

from pipeline.config import AtlasSettings, MethodSettings, ModelSettings, Settings
from pipeline.errors import UserError
from pipeline.formats.dataset_files import REJECTED
from pipeline.models.record import ModelRecord
from pipeline.models.settings import Resolved
from pipeline.models.specs import ENCODERS
from pipeline.plugins import imported, is_reference
from pipeline.runs import layout
from pipeline.runs.record import RECORD, RunRecord
from pipeline.storage import Location
from pipeline.tasks.planning import image_model

OUTPUTS = (
    *(layout.DESCRIPTORS, layout.METRICS, layout.MODEL, layout.CHECKPOINT, layout.PROGRESS),
    *(layout.REPORT, layout.INDEX, layout.BASELINES, REJECTED),
)


def given_in(settings: MethodSettings) -> dict[str, Any]:
    return settings.model_dump(
        include=set(MethodSettings.model_fields), exclude_unset=True, exclude_none=True
    )


def require_usable(settings: MethodSettings) -> None:
    """Refuses, before any file is read, what no data could make work."""
    names = sorted({spec.name for spec in ENCODERS})
    if settings.encoder not in names and not is_reference(settings.encoder):
        raise UserError(f"encoder={settings.encoder}: give {', '.join(names)}, or your own as module:Class.")
    for reference in settings.own_code:
        imported(reference)
    if is_reference(settings.encoder):
        from pipeline.models.network import encoder_class

        encoder_class(Resolved.of(settings))
    method = MethodSettings.checked(with_initial_model(given_in(settings)))
    if settings.loss and method.recipe != "prototypes":
        raise UserError(
            f"loss= replaces the loss of recipe=prototypes, and recipe={method.recipe} has its own."
        )
    if method.encoder == "views" and method.pooling == "bag":
        raise UserError("pooling=bag counts points, and encoder=views reads none: leave it unset.")
    if method.encoder == "views" or method.pictures or method.picture_teacher:
        image_model(method)


def initial_model(init: str) -> Location:
    """Returns the folder of the model that `init` names, which may lie in a run."""
    location = Location.of(init)
    return location / layout.MODEL if (location / RECORD).exists() else location


def with_initial_model(given: dict[str, Any]) -> dict[str, Any]:
    """`init` brings the settings that its weights depend on. With `epochs=0` its atlas stays as it is too."""
    if "init" not in given:
        return given
    model = ModelRecord.read(initial_model(given["init"])).settings
    atlas = AtlasSettings.within(model).model_dump()
    fixed = ModelSettings.within(model).model_dump() | (atlas if given.get("epochs") == 0 else {})
    inherited = (
        atlas
        | {"image_model": fixed.pop("image_model")}  # Its weights are fixed, but they may have moved.
        | {"atlas": None if model.atlas else 0}
        | model.model_dump(include={"view_points", "crop", "stretch"})
    )
    return inherited | with_fixed(given, fixed, f"start from {given['init']}")


def with_fixed(given: dict[str, Any], fixed: dict[str, Any], purpose: str) -> dict[str, Any]:
    for key, value in fixed.items():
        if given.get(key, value) != value:
            advice = "leave it unset" + f", or give {key}={value}" * (value is not None)
            raise UserError(f"{key}={given[key]} cannot {purpose}: {advice}.")
    return given | fixed


def begun_with(run: Location, settings: Settings) -> RunRecord | None:
    """Returns the record of a run that has begun in this folder. It must agree with `settings`."""
    if not (run / RECORD).exists():
        if in_the_way := [name for name in run.names() if name in OUTPUTS]:
            raise UserError(
                f"{run} is not a run, and its {in_the_way[0]} would be lost: choose another folder."
            )
        return None
    if not layout.has_begun(run):
        return None
    record, now, differences = RunRecord.read(run), given_in(settings), []
    for key, field in MethodSettings.model_fields.items():
        planned = getattr(record.plan, key)
        before = record.given.get(key, planned)
        # A setting that was never given stays as it was planned, whatever its default has become.
        if (key in now or key in record.given) and now.get(key, field.default) not in (before, planned):
            differences.append(f"{key}={_shown(before)}, not {_shown(getattr(settings, key))}")
    if differences:
        raise changed(run, "; ".join(differences))
    return record


def changed(run: Location, difference: str) -> UserError:
    advice = (
        "It is trained: choose another folder to train again, or follow the files with `shapecluster sync`."
        if layout.is_trained(run)
        else "Repeat its command to resume it, or choose another folder."
    )
    return UserError(f"The run in {run} was begun with {difference}. Nothing was changed. {advice}")


def _shown(value: object) -> object:
    return "unset" if value is None else value
