"""Random windows, and how each engine is asked for the buildings that one meets."""

from dataclasses import dataclass

import numpy as np

from benches.boxes.table import cities
from benches.engines import Select

DEGREES = 0.1
COLUMNS = ["id", "height"]


@dataclass(frozen=True)
class Window:
    xmin: float
    ymin: float
    xmax: float
    ymax: float

    @classmethod
    def at_random_city(cls, rng: np.random.Generator) -> "Window":
        x, y = cities()[rng.integers(len(cities()))].tolist()
        # Short literals, as a user would write them.
        return cls(*(round(centre + side * DEGREES / 2, 5) for side in (-1, 1) for centre in (x, y)))

    def box_predicate(self) -> Select:
        box = f"ST_MakeBox2D({self.xmin}, {self.ymin}, {self.xmax}, {self.ymax})"
        return Select(f"ST_BoxIntersects(bbox, {box})", COLUMNS)

    def inequalities(self, prefix: str = "bbox.") -> Select:
        x = f"{prefix}xmax >= {self.xmin} AND {prefix}xmin <= {self.xmax}"
        y = f"{prefix}ymax >= {self.ymin} AND {prefix}ymin <= {self.ymax}"
        return Select(f"{x} AND {y}", COLUMNS)

    def geometry_predicate(self) -> Select:
        """Selects the same rows as the others, since each building is its own box."""
        corners = [(self.xmin, self.ymin), (self.xmax, self.ymin), (self.xmax, self.ymax), (self.xmin, self.ymax)]
        ring = ", ".join(f"{x} {y}" for x, y in [*corners, corners[0]])
        return Select(f"ST_Intersects(geometry, ST_GeomFromText('POLYGON (({ring}))', 'OGC:CRS84'))", COLUMNS)
