"""What to look at, where to paint next, and how good the model is."""

from qtpy.QtWidgets import QButtonGroup

from napari_kernelboost.widgets.controller import Controller
from napari_kernelboost.widgets.controls import (
    Choice,
    button,
    column,
    row,
    show_text,
    text_label,
    tip,
)
from napari_kernelboost.widgets.layers.result_layers import Display
from napari_kernelboost.widgets.panels.base import Panel

_DISPLAY_HELP = {
    Display.SEGMENTATION: "Each pixel in the colour of its class. The background stays clear.",
    Display.PROBABILITY: "How likely each class is, in its colour.",
    Display.UNCERTAINTY: "Bright where the model cannot decide, and strokes help most.",
}
_SCORE_HELP = (
    "F1 from 0 to 1, for strokes that were left out of training in turn. It measures your strokes, "
    "not the whole image, so it drops when you paint harder places."
)
_TREND_SHOWN = 4


class GuidancePanel(Panel):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.displays, self._group = {}, QButtonGroup(self)
        for display, text in _DISPLAY_HELP.items():
            choose = self.act(controller.results.set_display, display)
            self.displays[display] = button(
                display.value, choose, f"{text} Key O hides and shows it."
            )
            self.displays[display].setCheckable(True)
            self._group.addButton(self.displays[display])
        self.stage = Choice("Auto-Context refines the first map in stages. Look at each in turn.")
        self.stage.chosen.connect(self.bench.show_stage)
        self.place_button = button(
            "Show me where to paint",
            self.act(controller.show_next_place),
            "Goes to a place where the model is unsure. Press again for another (key: N).",
        )
        self.score = text_label()
        self.score.setToolTip(tip(_SCORE_HELP))
        self.score_button = button(
            "Score on held-out strokes",
            self.act(self.bench.advisor.start_scoring),
            "Trains several more models, so it takes a few times as long as training.",
        )
        self.suspect_button = button(
            "", self.act(self._show_suspect), "Go to the stroke, to check it."
        )
        self._suspects_shown = 0
        displays = row(*self.displays.values())
        parts = (self.stage, self.place_button, self.score, self.score_button, self.suspect_button)
        column(displays, *parts, into=self)

    def refresh(self) -> None:
        model, advisor = self.bench.trainer.model, self.bench.advisor
        self.setVisible(model is not None)
        if model is None:
            return
        self.displays[self.controller.results.display].setChecked(True)
        names = [
            "First map, without context",
            *(f"Context stage {n}" for n in range(1, model.n_stages_)),
        ]
        stages = [
            *zip(names[:-1], range(model.n_stages_), strict=False),
            (f"{names[-1]} (final)", None),
        ]
        self.stage.offer(stages, self.bench.shown_stage)
        self.stage.setVisible(model.n_stages_ > 1)
        show_text(self.score, self._score_text())
        is_unscored = not (advisor.score or advisor.problem or advisor.scoring.job)
        self.score_button.setVisible(
            is_unscored and self.bench.model_is_current and not self.bench.session.settings.is_quick
        )
        n_suspects = len(advisor.score.suspects) if advisor.score else 0
        self.suspect_button.setVisible(n_suspects > 0)
        strokes = "1 stroke" if n_suspects == 1 else f"{n_suspects} strokes"
        self.suspect_button.setText(f"Check {strokes} unlike the rest")

    def _score_text(self) -> str | None:
        advisor = self.bench.advisor
        if advisor.problem:
            return f"No score yet. {advisor.problem}"
        trend = " → ".join(f"{score:.2f}" for score in list(advisor.trend)[-_TREND_SHOWN:])
        if advisor.score and self.bench.shown_stage is not None:
            trend = f"{advisor.score.mean:.2f} at this stage"
        elif not advisor.score:
            if not (advisor.scoring.job or (self.bench.job and self.session.settings.is_quick)):
                return None
            trend = f"{trend} → …" if trend else "…"
        return f"Score on held-out strokes, not on the whole image: {trend}"

    def _show_suspect(self) -> None:
        if score := self.bench.advisor.score:
            suspect = score.suspects[self._suspects_shown % len(score.suspects)]
            self._suspects_shown += 1
            self.controller.pointer.point_at(suspect.place)
            painted, seen = map(self.session.classes.name, (suspect.label, suspect.looks_like))
            self.bench.report(
                f"This stroke is painted as {painted}, but looks like {seen} to a model of the "
                "others. Repaint it if it is wrong. If it is right, paint more like it."
            )
