"""STEP files written record by record, for what no exporter at hand will write."""

import numpy as np

from tests.files import CORNERS, QUADS, TRIANGLES


def listed(items):
    return f"({','.join(map(str, items))})"


class Step:
    def __init__(self, prefix=".MILLI."):
        self.records = []
        length = self.add(f"(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT({prefix},.METRE.))")
        angle = self.add("(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.))")
        self.space = self.add(
            f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT(({length},{angle}))"
            "REPRESENTATION_CONTEXT('',''))"
        )
        self.application = self.add("APPLICATION_CONTEXT('')")
        self.origin = self.axes()

    def add(self, record):
        self.records.append(f"#{len(self.records) + 1}={record};\n")
        return f"#{len(self.records)}"

    def __bytes__(self):
        header = "FILE_DESCRIPTION((''),'2;1');\nFILE_NAME('','',(''),(''),'','','');\n"
        header += "FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));\n"
        data = "".join(self.records)
        return f"ISO-10303-21;\nHEADER;\n{header}ENDSEC;\nDATA;\n{data}ENDSEC;\nEND-ISO-10303-21;\n".encode()

    def vector(self, kind, values):
        return self.add(f"{kind}('',{listed(f'{value:.15E}' for value in values)})")

    def axes(self, at=(0, 0, 0), up=(0, 0, 1), along=(1, 0, 0)):
        parts = (
            self.vector("CARTESIAN_POINT", at),
            self.vector("DIRECTION", up),
            self.vector("DIRECTION", along),
        )
        return self.add(f"AXIS2_PLACEMENT_3D('',{','.join(parts)})")

    def faces(self, corners, quads):
        points, faces = [self.vector("CARTESIAN_POINT", corner) for corner in corners], []
        for quad in quads:
            u, v = np.sign(corners[quad[1]] - corners[quad[0]]), np.sign(corners[quad[3]] - corners[quad[0]])
            plane = self.add(f"PLANE('',{self.axes(corners[quad[0]], np.cross(u, v), u)})")
            loop = self.add(f"POLY_LOOP('',{listed(points[corner] for corner in quad)})")
            bound = self.add(f"FACE_OUTER_BOUND('',{loop},.T.)")
            faces.append(self.add(f"FACE_SURFACE('',({bound}),{plane},.T.)"))
        return listed(faces)

    def box(self, corners=CORNERS, name=""):
        shell = self.add(f"CLOSED_SHELL('',{self.faces(corners, QUADS)})")
        return self.add(f"FACETED_BREP('{name}',{shell})")

    def sheet(self, corners=CORNERS, quads=QUADS[:1]):
        shell = self.add(f"OPEN_SHELL('',{self.faces(corners, quads)})")
        return self.add(f"SHELL_BASED_SURFACE_MODEL('',({shell}))")

    def triangles(self, corners=CORNERS):
        points = listed(listed(f"{value:.1f}" for value in corner) for corner in corners)
        coordinates = self.add(f"COORDINATES_LIST('',8,{points})")
        face = self.add(
            f"TRIANGULATED_FACE('',{coordinates},8,(),$,(),{listed(map(listed, np.add(TRIANGLES, 1)))})"
        )
        return self.add(f"TESSELLATED_SHELL('',({face}),$)")

    def part(self, name, *items):
        """Its definition and its representation."""
        shape = self.add(f"SHAPE_REPRESENTATION('',{listed([self.origin, *items])},{self.space})")
        context = self.add(f"PRODUCT_CONTEXT('',{self.application},'mechanical')")
        product = self.add(f"PRODUCT('{name}','{name}','',({context}))")
        formation = self.add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
        stage = self.add(f"PRODUCT_DEFINITION_CONTEXT('part definition',{self.application},'design')")
        definition = self.add(f"PRODUCT_DEFINITION('design','',{formation},{stage})")
        self.add(f"SHAPE_DEFINITION_REPRESENTATION({self.shape_of(definition)},{shape})")
        return definition, shape

    def shape_of(self, owner):
        return self.add(f"PRODUCT_DEFINITION_SHAPE('','',{owner})")

    def assembly(self, name, *placed):
        """Of (part, position) pairs. Each link between the two representations is kept in `links`."""
        targets = [self.axes(position) for _, position in placed]
        definition, shape = self.part(name, *targets)
        self.links = []
        for ((child, child_shape), _), target in zip(placed, targets):
            use = self.add(f"NEXT_ASSEMBLY_USAGE_OCCURRENCE('','','',{definition},{child},$)")
            move = self.add(f"ITEM_DEFINED_TRANSFORMATION('','',{self.origin},{target})")
            link = self.add(
                f"(REPRESENTATION_RELATIONSHIP('','',{child_shape},{shape})"
                f"REPRESENTATION_RELATIONSHIP_WITH_TRANSFORMATION({move})SHAPE_REPRESENTATION_RELATIONSHIP())"
            )
            self.add(f"CONTEXT_DEPENDENT_SHAPE_REPRESENTATION({link},{self.shape_of(use)})")
            self.links.append(link)
        return definition, shape

    def external(self, path, by_representation=False):
        definition, shape = self.part("elsewhere")
        kind = self.add("DOCUMENT_TYPE('')")
        file = self.add(f"DOCUMENT_FILE('{path}','','',{kind},'',$)")
        self.add(f"DOCUMENT_REPRESENTATION_TYPE('digital',{file})")
        about = self.add(f"PROPERTY_DEFINITION('external definition','',{file})")
        self.add(f"PROPERTY_DEFINITION_REPRESENTATION({about},{shape})")
        self.add(f"APPLIED_DOCUMENT_REFERENCE({file},'',({shape if by_representation else definition}))")
        return definition, shape

    def style(self):
        return self.add("PRESENTATION_STYLE_ASSIGNMENT((NULL_STYLE(.NULL.)))")

    def styled(self, item):
        return self.add(f"STYLED_ITEM('',({self.style()}),{item})")

    def hide(self, item):
        self.add(f"INVISIBILITY(({item}))")


def step_box(corners=CORNERS, prefix=".MILLI."):
    step = Step(prefix)
    step.part("box", step.box(corners))
    return bytes(step)


def step_naming(*paths, **options):
    """An assembly of those files, each 10 mm along x from the one before."""
    step = Step()
    parts = [step.external(path, **options) for path in paths]
    step.assembly("top", *((part, (10 * count, 0, 0)) for count, part in enumerate(parts)))
    return bytes(step)


def step_frustum(reference, at, narrow, wide):
    """A cone of 45 degrees. Its seam lies along x, wherever its `reference` direction points."""
    step, at = Step(), np.array(at)

    def face(surface, *edges, sense="T"):
        used = (step.add(f"ORIENTED_EDGE('',*,*,{edge},.{way}.)") for edge, way in edges)
        bound = step.add("FACE_OUTER_BOUND('',{},.T.)".format(step.add(f"EDGE_LOOP('',{listed(used)})")))
        return step.add(f"ADVANCED_FACE('',({bound}),{step.add(surface)},.{sense}.)")

    def rim(radius, height):
        axes, point = step.axes(np.add(at, (0, 0, height)), along=reference), np.add(at, (radius, 0, height))
        vertex = step.add(f"VERTEX_POINT('',{step.vector('CARTESIAN_POINT', point)})")
        circle = step.add(f"CIRCLE('',{axes},{radius:.9f})")
        return axes, vertex, step.add(f"EDGE_CURVE('',{vertex},{vertex},{circle},.T.)")

    (floor, start, lower), (roof, end, upper) = rim(narrow, narrow - wide), rim(wide, 0)
    slope = step.add(f"VECTOR('',{step.vector('DIRECTION', (-(0.5**0.5), 0, -(0.5**0.5)))},1.)")
    line = step.add(f"LINE('',{step.vector('CARTESIAN_POINT', at + np.array([wide, 0, 0]))},{slope})")
    seam = step.add(f"EDGE_CURVE('',{end},{start},{line},.T.)")
    cone = f"CONICAL_SURFACE('',{step.axes(at, along=reference)},{wide:.9f},{np.pi / 4})"
    faces = [
        face(cone, (upper, "F"), (seam, "T"), (lower, "T"), (seam, "F")),
        face(f"PLANE('',{floor})", (lower, "F"), sense="F"),
        face(f"PLANE('',{roof})", (upper, "T")),
    ]
    shell = step.add(f"CLOSED_SHELL('',{listed(faces)})")
    step.part("frustum", step.add(f"MANIFOLD_SOLID_BREP('',{shell})"))
    return bytes(step)
