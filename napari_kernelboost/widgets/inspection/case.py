"""What the pages of the panel show: one model on one image."""

from dataclasses import dataclass, field

from napari_kernelboost.inspection.evidence import Evidence
from napari_kernelboost.inspection.inspector import Inspector
from napari_kernelboost.inspection.thumbnails import Card
from napari_kernelboost.widgets.frames import LayerFrame


@dataclass(frozen=True, eq=False)
class Case:
    inspector: Inspector
    evidence: Evidence
    frame: LayerFrame
    cards: dict[int, Card] = field(default_factory=dict)  # the latest drawn, by rank

    def layer_name(self, what: str) -> str:
        return f"{self.frame.layer.name} {what}"
