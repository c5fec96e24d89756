"""Builds the shapes of an IGES file that are not blanked."""

import tempfile
from pathlib import Path

from OCP.IFSelect import IFSelect_RetDone
from OCP.IGESControl import IGESControl_Reader

from pipeline.formats.readers.cad.assembly import Assembly
from pipeline.geometry.faults import UnreadableShape

# The entity types of surfaces, trimmed surfaces, solids, faces and shells.
_FACES = (114, 118, 120, 122, 128, 140, 143, 144, 186, 510, 514)


def parse(text: bytes) -> Assembly:
    reader = IGESControl_Reader()
    reader.SetReadVisible(True)
    with tempfile.TemporaryDirectory() as folder:  # OpenCASCADE reads IGES only from a file.
        (file := Path(folder, "part.igs")).write_bytes(text)
        if reader.ReadFile(str(file)) != IFSelect_RetDone:
            raise UnreadableShape("its text does not follow the syntax of IGES: export it again")
    reader.TransferRoots()
    transfers = reader.WS().TransferReader().TransientProcess()
    for number in range(1, transfers.NbMapped() + 1):
        if transfers.MapItem(number).Check().HasFailed() and transfers.Mapped(number).TypeNumber() in _FACES:
            raise UnreadableShape("it is damaged (one of its faces cannot be built): export it again")
    return Assembly(reader.OneShape())
