import base64
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import separatrix as sx

PICTURES = [
    "Confusion matrix",
    "ROC curve",
    "Precision-recall curve",
    "Calibration curve",
    "Columns that matter",
    "Fisher projection",
    "Tuning surface",
]
TARGET, COLUMN, LABELS = "<i>left</i>", "a & <b>b</b> {{ 1 }}", {"yes": "$5 to $10_ 北京", "no": "_<u>no</u>"}


@pytest.fixture(scope="module")
def comparison(customers):
    table = customers.with_columns(pl.col("left").replace(LABELS)).rename({"left": TARGET, "spend": COLUMN})
    return sx.compare(table, TARGET, models=["logistic", "linear-svm"], cv=3)


def words_by_picture(page):
    found = re.findall(r'<img alt="(.*?)" src="data:image/svg\+xml;base64,(.*?)"', page)
    return {name: set(ElementTree.fromstring(base64.b64decode(code)).itertext()) for name, code in found}


def test_users_text_stays_text_in_the_pictures(comparison):
    words = words_by_picture(comparison.to_html())
    assert list(words) == PICTURES
    assert words["Confusion matrix"] & words["Fisher projection"] >= set(LABELS.values())
    assert COLUMN in words["Columns that matter"]


@pytest.mark.parametrize("n_classes", [3, 33])
def test_many_classes_get_every_picture(n_classes):
    y = np.arange(200) % n_classes
    X = np.random.default_rng(0).normal(size=(200, 3)) + y[:, None]
    page = sx.compare(X, y, models=["lda"], cv=2).to_html()
    assert list(words_by_picture(page)) == PICTURES
    assert "closed form" in page


def test_the_command_writes_the_page_and_says_what_it_cannot_draw(run, tmp_path):
    run("compare t.csv --target left --model perceptron --folds 2 --report r.html")
    assert "None of these models gives probabilities." in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.fixture
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = ["headless", "disable-gpu", "disable-quic", "disable-background-networking", "disable-component-update"]
    for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


def test_the_page_shows_everything_in_a_browser_and_loads_nothing(browser, comparison, tmp_path):
    comparison.write_report(tmp_path / "r.html")
    browser.get((tmp_path / "r.html").as_uri())

    def texts(selector):
        return [element.text for element in browser.find_elements(By.CSS_SELECTOR, selector)]

    assert texts("h1") == [f"Models for {TARGET}"]
    assert texts("#ranking tbody th") == [*(one["model"] for one in comparison.ranking), "majority class"]
    assert texts("#ranking .best td")[1].startswith(f"{comparison.winner.mean('auc'):.4f}")
    assert texts("#certificate td")[2:] == [f"{comparison.best_estimator[-1].certificate_.gap:.1e}", "Yes"]
    assert COLUMN in " ".join(texts("#columns td"))
    assert not texts("i, b, u, script")
    drawn = "return [...document.images].filter(image => image.naturalWidth > 300).map(image => image.alt)"
    assert browser.execute_script(drawn) == PICTURES
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []
    for width in (1300, 400):
        browser.set_window_size(width, 800)
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_the_page_of_an_evaluation_keeps_text_as_text_and_fits_a_phone(browser, comparison, customers, tmp_path):
    table = customers.with_columns(pl.col("left").replace(LABELS)).rename({"left": TARGET, "spend": COLUMN})
    found = sx.evaluate(comparison.best_estimator, table, costs={"miss": 3})
    found.write_report(tmp_path / "r.html")
    browser.set_window_size(400, 800)
    browser.get((tmp_path / "r.html").as_uri())
    assert {cell.text for cell in browser.find_elements(By.CSS_SELECTOR, "#classes tbody th")} == set(LABELS.values())
    assert COLUMN in browser.find_element(By.ID, "drift").text
    assert f"{found.expected_cost:.4f}" in browser.find_element(By.ID, "measures").text
    assert not browser.find_elements(By.CSS_SELECTOR, "i, b, u, script")
    drawn = "return [...document.images].filter(image => image.naturalWidth > 300).map(image => image.alt)"
    assert browser.execute_script(drawn) == [*PICTURES[:4], "Cost against cut-off", "Lift by decile"]
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
