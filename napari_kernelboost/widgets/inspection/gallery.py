"""The page of filters."""

from functools import partial

from napari.viewer import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSplitter

from napari_kernelboost.inspection import figures
from napari_kernelboost.inspection.catalogue import Filter, FilterList
from napari_kernelboost.inspection.figures.filters import N_SHOWN
from napari_kernelboost.inspection.thumbnails import Footer
from napari_kernelboost.widgets.controls import row, text_label
from napari_kernelboost.widgets.inspection.case import Case
from napari_kernelboost.widgets.inspection.filter_list import FilterView
from napari_kernelboost.widgets.inspection.page import Choices, Page, stage_options
from napari_kernelboost.widgets.inspection.picked import PickedPage


class GalleryPage(Page):
    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self.choices = Choices(
            label="All classes", channel="All channels", scale="All scales", stage="All stages"
        )
        self.count, self.list, self.picked = text_label(), FilterView(viewer), PickedPage(viewer)
        self.export = self.export_button(
            "filters", lambda case: partial(figures.gallery, case.inspector, self._exported(case))
        )
        self._splitter = QSplitter(Qt.Orientation.Vertical)
        self._splitter.addWidget(self.list)
        self._splitter.addWidget(self.picked)
        self.stack(self.choices, row(self.count, self.export, stretch=0), self._splitter)
        self.picked.hide()
        self.choices.changed.connect(self._narrow)
        self.list.picked.connect(self.pick)
        self.picked.dismissed.connect(self.list.table.clearSelection)

    def set_case(self, case: Case | None) -> None:
        self.picked.dismiss()  # a new model has other filters
        self.picked.set_case(case)
        self.list.clear()
        super().set_case(case)

    def offer(self, case: Case) -> None:
        subject, scales = case.inspector.subject, case.inspector.importances("scale")
        self.choices.offer(
            label=subject.names,
            channel=subject.channel_names,
            scale={scale: f"Scale {scale:.3g} px" for scale in scales},
            stage=stage_options(case),
        )
        self._narrow()

    def pick(self, filter: Filter) -> None:
        was_hidden = self.picked.isHidden()
        self.picked.show_filter(filter)
        if was_hidden:
            self._splitter.setSizes([2 * self.height(), 3 * self.height()])
        self.list.table.scrollTo(self.list.table.currentIndex())

    def reveal(self, filter: Filter) -> None:
        """Pick a filter from elsewhere, whatever the list was narrowed to."""
        if self.case is not None:
            if filter.rank not in self.list.rows.ranks:
                self.choices.values = dict.fromkeys(self.choices.values)
                self.offer(self.case)
            self.list.table.selectRow(self.list.rows.ranks.index(filter.rank))

    def _chosen(self, case: Case) -> FilterList:
        return case.inspector.filters(**self.choices.values)

    def _exported(self, case: Case) -> FilterList:
        return self._chosen(case)[max(self.list.table.rowAt(0), 0) :][:N_SHOWN]

    def _narrow(self) -> None:
        if (case := self.case) is None:
            return
        filters, subject = self._chosen(case), case.inspector.subject
        self.list.show_filters(
            case, filters, lambda _, card: Footer.of_importance(subject, card.filter)
        )
        count = f"{len(filters):,} filter{'s' * (len(filters) != 1)}"
        self.count.setText(f"{count}. Click one." if filters else "No filter fits these choices.")
