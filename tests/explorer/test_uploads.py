import os
import signal
import time
from contextlib import closing

import pytest

from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.explorer.uploads import Uploads
from pipeline.geometry.operators import Operator
from tests.files import TRIANGLES, off


def hang_or_crash(surface, cloud):
    if len(surface.faces) == 12:
        os.kill(os.getpid(), signal.SIGSEGV)
    time.sleep(60)


def test_an_upload_that_crashes_or_hangs_a_library_costs_that_request_alone():
    operator, settings = Operator("failing-1", hang_or_crash), PrepareSettings(read_seconds=0.5)
    with closing(Uploads()) as uploads:
        with pytest.raises(UserError, match=r"box\.off: its reader crashed"):
            uploads.read("box.off", off(), settings.model_copy(update={"read_seconds": 60}), (operator,))
        with pytest.raises(UserError, match="raise read_seconds"):
            uploads.read("open.off", off(faces=TRIANGLES[:6]), settings, (operator,))
        assert len(uploads.read("box.off", off(), PrepareSettings(), ()).geometry.faces) == 12
