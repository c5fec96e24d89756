"""Builds a STEP file's shapes, and finds what the file says about them: names, visibility and other files.

OpenCASCADE's document reader is not used, because it opens whatever path a file names.
"""

import io
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any

from OCP.IFSelect import IFSelect_RetDone
from OCP.Interface import Interface_ReportEntity
from OCP.StepBasic import StepBasic_ProductDefinition
from OCP.STEPConstruct import STEPConstruct, STEPConstruct_ExternRefs, STEPConstruct_ValidationProps
from OCP.STEPControl import STEPControl_Reader
from OCP.StepRepr import (
    StepRepr_NextAssemblyUsageOccurrence,
    StepRepr_PropertyDefinitionRepresentation,
    StepRepr_Representation,
    StepRepr_RepresentationItem,
    StepRepr_RepresentationRelationship,
)
from OCP.StepShape import (
    StepShape_ContextDependentShapeRepresentation,
    StepShape_ManifoldSolidBrep,
    StepShape_ShapeDefinitionRepresentation,
    StepShape_ShapeRepresentation,
    StepShape_ShellBasedSurfaceModel,
)
from OCP.StepVisual import (
    StepVisual_ContextDependentOverRidingStyledItem,
    StepVisual_Invisibility,
    StepVisual_PresentationLayerAssignment,
    StepVisual_PresentationStyleByContext,
    StepVisual_StyledItem,
)
from OCP.TopoDS import TopoDS_Shape

from pipeline.formats.readers.cad.assembly import Assembly
from pipeline.formats.readers.cad.topology import faces_of, is_watertight
from pipeline.geometry.faults import UnreadableShape

Entity = Any  # One numbered record of the file.
# Files that are attached to a product without giving its shape.
_DOCUMENTS = (".pdf", ".doc", ".docx", ".txt", ".xls", ".xlsx", ".dwg", ".dxf", ".jpg", ".png", ".tif")
_SHAPE_RECORDS = (
    StepRepr_NextAssemblyUsageOccurrence,
    StepRepr_RepresentationItem,
    StepRepr_RepresentationRelationship,
    StepShape_ContextDependentShapeRepresentation,
    StepShape_ShapeDefinitionRepresentation,
    StepShape_ShapeRepresentation,
)
_OVERRIDING_STYLE = re.compile(
    rb"(#\d+)\s*=\s*CONTEXT_DEPENDENT_OVER_RIDING_STYLED_ITEM[^;]*\(\s*(#\d+)\s*\)\s*\)\s*;"
)


def parse(text: bytes, open_reference: Callable[[str], Assembly]) -> Assembly:
    file = _File(text)
    assembly = Assembly(file.whole)
    numbers = assembly.numbers
    for product in file.all(StepBasic_ProductDefinition):
        if (shape := file.shape_of(product)) is not None:
            assembly.part_names.setdefault(numbers.of_original(shape), _name_of_product(product))
    for body in file.bodies:
        if (shape := file.shape_of(body)) is not None:
            assembly.body_names[numbers.of_original(shape)] = _text(body.Name())
            if isinstance(body, StepShape_ManifoldSolidBrep):
                assembly.solids.add(numbers.of_original(shape))
    for entity in file.hidden():
        if (shape := file.shape_of(entity)) is not None:
            assembly.hidden.add(numbers.of(shape))
    for name, shape in file.references():
        assembly.external[numbers.of_original(shape)] = partial(open_reference, name)
    file.require_every_face()
    return assembly


class _File:
    """A parsed file, with its shapes built.

    The bindings copy an entity that is passed as its base class, so OpenCASCADE's graph of references
    cannot be asked about it. References are followed backwards by going through a kind of entity instead.
    """

    def __init__(self, text: bytes):
        self.text, self.reader = text, STEPControl_Reader()
        if self.reader.ReadStream("", io.BytesIO(text)) != IFSelect_RetDone:
            raise UnreadableShape("its text does not follow the syntax of STEP: export it again")
        self.reader.TransferRoots()
        self.whole = self.reader.OneShape()
        self.session, self.model = self.reader.WS(), self.reader.StepModel()
        self.transfers = self.session.TransferReader().TransientProcess()
        self.all = cache(partial(_of_kind, self.model.Entities()))
        self.bodies = self.all(StepShape_ManifoldSolidBrep) + self.all(StepShape_ShellBasedSurfaceModel)

    @cached_property
    def _numbers(self) -> dict[Entity, int]:
        return {self.model.Value(number): number for number in range(1, self.model.NbEntities() + 1)}

    def shape_of(self, entity: Entity) -> TopoDS_Shape | None:
        shape = TopoDS_Shape()
        if isinstance(entity, StepRepr_RepresentationItem):
            shape = STEPConstruct.FindShape_s(self.transfers, entity)
        elif isinstance(entity, StepBasic_ProductDefinition):
            shape = STEPConstruct_ValidationProps(self.session).GetPropShape(entity)
        elif isinstance(entity, StepRepr_NextAssemblyUsageOccurrence):
            is_found = self.reader.TransferOne(self._numbers[entity])  # This only looks up the result.
            shape = self.reader.Shape(self.reader.NbShapes()) if is_found else shape
        return None if shape.IsNull() else shape

    def hidden(self) -> Iterator[Entity]:
        for invisibility in self.all(StepVisual_Invisibility):
            if type(invisibility) is StepVisual_Invisibility:  # Its subtype hides things in one view only.
                for item in _each(invisibility.InvisibleItems()):
                    yield from self._hidden_by(item.Value())

    def _hidden_by(self, item: Entity) -> Iterator[Entity]:
        if isinstance(item, StepVisual_PresentationLayerAssignment):
            for member in _each(item.AssignedItems()):
                yield from self._hidden_by(member.Value())
        elif isinstance(item, StepVisual_ContextDependentOverRidingStyledItem):
            yield from self._uses_overridden.get(item, ())
        elif isinstance(item, StepVisual_StyledItem):
            yield from self._uses_styled(item) or self._hidden_by(item.ItemAP242().Value())
        elif isinstance(item, StepRepr_Representation):
            yield from _each(item.Items())
        else:
            yield item

    def _uses_styled(self, styled: Entity) -> list[Entity]:
        """Finds the uses of a part in an assembly to which a style with a context applies."""
        return [
            owner
            for style in _each(styled.Styles())
            if isinstance(style, StepVisual_PresentationStyleByContext)
            for owner in self._described_by(style.StyleContext().Value())
            if isinstance(owner, StepRepr_NextAssemblyUsageOccurrence)
        ]

    @cached_property
    def _uses_overridden(self) -> dict[Entity, list[Entity]]:
        """Finds overriding styles on uses of a part, in the text, as OpenCASCADE drops their context."""
        uses = {
            link.RepresentationRelation(): [link.RepresentedProductRelation().Definition().Value()]
            for link in self.all(StepShape_ContextDependentShapeRepresentation)
        }
        return {
            self._labelled(style): uses.get(self._labelled(link), [])
            for style, link in _OVERRIDING_STYLE.findall(self.text)
        }

    def _labelled(self, label: bytes) -> Entity:
        number = self.model.NextNumberForLabel(label.decode(), 0, True)
        return self.model.Value(number) if number > 0 else None

    @cached_property
    def _descriptions(self) -> list[tuple[Entity, Entity]]:
        """Pairs each representation with the product, the use of one or the file that it describes."""
        return [
            (link.UsedRepresentation(), definition.Definition().Value())
            for link in self.all(StepRepr_PropertyDefinitionRepresentation)
            if (definition := link.Definition().PropertyDefinition())
        ]

    def _described_by(self, representation: Entity) -> list[Entity]:
        return [owner for known, owner in self._descriptions if known is representation]

    def references(self) -> Iterator[tuple[str, TopoDS_Shape]]:
        """Yields the name of each file that holds a part, and the empty shape that stands in for it."""
        references = STEPConstruct_ExternRefs(self.session)
        references.LoadExternRefs()
        for number in range(1, references.NbExternRefs() + 1):
            name = _decoded(partial(references.FileName, number))
            if not name or name.lower().endswith(_DOCUMENTS):
                continue
            stated = references.ProdDef(number)
            for product in [stated] if stated else self._products_in(references.DocFile(number)) or [None]:
                if (shape := self.shape_of(product)) is None:
                    raise UnreadableShape(
                        f"it does not say where its part {name!r} lies: export it as one file"
                    )
                if not shape.NbChildren():
                    yield name, shape

    def _products_in(self, document: Entity) -> list[Entity]:
        """Finds a file's products, which some systems tie to it only through a shared representation."""
        shared = [representation for representation, owner in self._descriptions if owner is document]
        owners = [owner for representation in shared for owner in self._described_by(representation)]
        return [owner for owner in owners if isinstance(owner, StepBasic_ProductDefinition)]

    def require_every_face(self) -> None:
        """Refuses a file with missing faces. OpenCASCADE passes over whatever it cannot parse or build."""
        reports = _of_kind(self.model.Reports(), Interface_ReportEntity)
        faulty = [report.Concerned() for report in reports if report.IsError()]
        if self.model.GlobalCheck().HasFailed() and any(map(_gives_shape, faulty)):
            raise _damaged("a record that its shapes need is missing or malformed")
        for body in self.bodies:
            is_solid = isinstance(body, StepShape_ManifoldSolidBrep)
            shells = [body.Outer()] if is_solid else [shell.Value() for shell in _each(body.SbsmBoundary())]
            stated = sum(shell.NbCfsFaces() for shell in shells if shell)
            if (shape := self.shape_of(body)) is None:
                if is_solid and body in self._tried:
                    raise _damaged("one of its solids cannot be built")
            # Healing also removes faces that have no area, but that leaves no hole.
            elif (built := len(faces_of(shape))) < stated and not is_watertight(shape):
                raise _damaged(f"only {built} of a body's {stated} faces can be built")

    @cached_property
    def _tried(self) -> set[Entity]:
        """Returns the entities that the products lead to. No CAD system shows a file's other shapes."""
        return {self.transfers.Mapped(number) for number in range(1, self.transfers.NbMapped() + 1)}


def _gives_shape(entity: Entity) -> bool:
    """Tells whether an entity bears on the shape. Faults in colours or dimensions are common and harmless."""
    return isinstance(entity, _SHAPE_RECORDS) and not isinstance(entity, StepVisual_StyledItem)


def _damaged(how: str) -> UnreadableShape:
    return UnreadableShape(f"it is damaged ({how}): export it again")


def _each(array: Any) -> list[Any]:
    return [] if array is None else [array.Value(index) for index in range(array.Lower(), array.Upper() + 1)]


def _of_kind(entities: Any, kind: Any) -> list[Entity]:
    found, listed = entities.Typed(kind.get_type_descriptor_s()), []
    found.Start()
    while found.More():
        listed.append(found.Value())
        found.Next()
    return listed


def _name_of_product(definition: Entity) -> str:
    product = definition.Formation() and definition.Formation().OfProduct()
    return (_text(product.Name()) or _text(product.Id())) if product else ""


def _text(string: Any) -> str:
    text = "" if string is None else _decoded(string.ToCString).strip()
    return "" if text == "NONE" else text


def _decoded(get: Callable[[], str]) -> str:
    """Returns a name even where it is not UTF-8. The bindings fail there, but the part is still sound."""
    try:
        return get()
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")
