from playwright.sync_api import expect

import pipeline
from pipeline.backends.mlflow.store import Store
from pipeline.backends.mlflow.ui import serving
from tests.processes import tracked_runs


def test_the_ui_opens_on_the_runs_and_names_their_data_set(chromium, tiny_dataset, tmp_path):
    store = f"sqlite:///{tmp_path}/mlflow.db"
    settings = {"epochs": 1, "atlas": 0, "tracking_uri": store, "experiment": "trials"}
    run = pipeline.train(tiny_dataset, tmp_path / "first-try", settings).run
    params = tracked_runs(store, "trials")[1][0].data.params
    assert params["points"] == str(run.dataset.samples) and params["pooling"] == run.plan.pooling
    assert "None" not in params.values()

    page = chromium.new_page(viewport={"width": 1440, "height": 800})
    with serving(Store(store), 0) as (address, _):
        # MLflow's assistant would have the server look for language models on this machine.
        own = address.partition("#")[0]
        page.route(
            lambda asked: "/assistant" in asked or not asked.startswith(own), lambda route: route.abort()
        )
        page.goto(address)
        expect(page.get_by_role("link", name="first-try")).to_be_visible(timeout=120_000)
        expect(page.get_by_role("treegrid").or_(page.get_by_role("grid"))).to_contain_text("parts (")
        page.close()
