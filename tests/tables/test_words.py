"""Free text is learnt from its words."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import separatrix as sx
from separatrix import plot

rng = np.random.default_rng(0)
HAPPY = np.arange(200) % 2


def messages(filler, cues, space=" "):
    return [space.join(rng.permutation([*rng.choice(filler, 8), cues[happy]])) for happy in HAPPY]


ENGLISH = messages(["The", "order,", "today", "please!", "my", "was", "again", "box"], ["broken", "Lovely"])
ENGLISH[0] += " call Mortimer"
TABLE = pd.DataFrame({"days": rng.normal(size=200), "message": ENGLISH, "shop": rng.choice(["a", "b"], 200)})


def test_it_is_scikit_learns_tf_idf_beside_the_other_columns():
    encoder = sx.TableEncoder()
    X = encoder.fit_transform(TABLE)
    X.check_format()
    peer = TfidfVectorizer(min_df=3, sublinear_tf=True).fit(ENGLISH)
    assert encoder.get_feature_names_out()[1:-2].tolist() == [
        f"message has {word}" for word in peer.get_feature_names_out()
    ]
    assert_allclose(X[:, 1:-2].toarray(), peer.transform(ENGLISH).toarray())
    assert_allclose(sx.TableEncoder(sparse_output=False).fit_transform(TABLE), X.toarray())
    assert not encoder.transform(TABLE[:2].assign(message=[None, "unheard of"]))[:, 1:-2].nnz


@pytest.mark.parametrize(
    ("filler", "cues"),
    [
        (["今天", "我的", "订单", "请", "商店", "盒子"], ["很好", "好难"]),
        (["วันนี้", "ของ", "ร้าน", "กล่อง"], ["ชอบ", "บอช"]),
    ],
)
def test_scripts_without_spaces(filler, cues):
    table = pd.DataFrame({"message": messages(filler, cues, space="")})
    model = make_pipeline(sx.TableEncoder(), sx.LogisticRegression(C=10)).fit(table[:150], HAPPY[:150])
    assert model.score(table[150:], HAPPY[150:]) > 0.95


def test_names_and_long_answers_are_not_free_text_unless_named():
    names = [f"{last}son, Mr. {first}ey John" for last in "ABCDEFGHIJ" for first in "KLMNOPQRST"]
    answers = ["I do not agree with this at all", "I agree with most of what it says"] * 50
    table = pd.DataFrame({"name": names, "answer": answers})
    encoder = sx.TableEncoder().fit(table)
    assert (encoder.left_out_, encoder.columns_[0].kind) == ({"name": "identifier"}, "text")
    assert sx.TableEncoder(text=["name"]).fit(table).columns_[0].kind == "words"


def test_the_model_file_holds_no_message_and_no_rare_word(tmp_path):
    model = make_pipeline(sx.TableEncoder(), sx.LogisticRegression()).fit(TABLE, HAPPY)
    sx.save(model, tmp_path / "m")
    content = (tmp_path / "m").read_bytes().lower()
    assert b"mortimer" not in content
    assert not any(message.lower().encode() in content for message in ENGLISH)
    assert_allclose(sx.load(tmp_path / "m").predict_proba(TABLE), model.predict_proba(TABLE))
    with pytest.raises(ValueError, match="column 'message' is free text"):
        sx.to_onnx(model)


def test_compare_and_the_coefficient_plot():
    comparison = sx.compare(TABLE, HAPPY, models=["logistic", "naive-bayes", "lda"], cv=2)
    assert not comparison.failures
    assert all(standing.mean("auc") > 0.95 for standing in comparison.standings if standing.name != "majority class")
    model = make_pipeline(sx.TableEncoder(), sx.LogisticRegression()).fit(TABLE, HAPPY)
    labels = [label.get_text() for label in plot.coefficients(model, TABLE, HAPPY).get_yticklabels()]
    assert (labels[0], labels[-1]) == ("message has lovely", "message has broken")


def test_text_among_stock_answers_and_short_text_without_spaces():
    comments = [message if row % 8 == 0 else "None" for row, message in enumerate(ENGLISH)]
    reviews = ["".join(rng.choice(list("今天我的订单商店很好"), 7)) for _ in HAPPY]
    encoder = sx.TableEncoder().fit(pd.DataFrame({"comment": comments, "review": reviews}))
    assert [column.kind for column in encoder.columns_] == ["words", "words"]
