"""Correct a nodule's descriptors in a notebook, and watch its category and text follow."""

from typing import Any

import ipywidgets

from sonolex.description.result import Description


def correction_widget(description: Description, nodule: int = 0) -> ipywidgets.Widget:
    view = ipywidgets.HTML(description.html(standalone=True))
    if not description.nodules:
        return view
    found, style = description.nodules[nodule].values, {"description_width": "7em"}
    menus = {
        name: ipywidgets.Dropdown(options=values, value=found.get(name), description=name, style=style)
        for name, values in description.nodules[nodule].lexicon.options.items()
    }

    def update(_: Any) -> None:
        changed = {name: menu.value for name, menu in menus.items() if menu.value != found.get(name)}
        view.value = description.correct(nodule, **changed).html(standalone=True)

    for menu in menus.values():
        menu.observe(update, "value")
    return ipywidgets.VBox([ipywidgets.Box(list(menus.values()), layout={"flex_flow": "row wrap"}), view])
