import numpy as np
import pytest

from memory.embedding import distinctive, embed
from memory.episodic import NEAR
from memory.pattern import gist, pattern_of
from triage.domain.config import MemoryConfig

DEFAULT, ENGLISH_ONLY = MemoryConfig().embedding_model, "sentence-transformers/all-MiniLM-L6-v2"
# The backup succeeded; a hacker stole the administrator's password.
THAI = ("การสำรองข้อมูลเสร็จสมบูรณ์แล้ว", "แฮกเกอร์ขโมยรหัสผ่านของผู้ดูแลระบบ")
CHINESE = ("备份已成功完成", "黑客窃取了管理员的密码")
ENGLISH = ("The backup finished successfully", "A hacker stole the administrator's password")


def cosines(model, left, right):
    return distinctive(embed(model, left)) @ distinctive(embed(model, right)).T


@pytest.mark.parametrize("texts", [THAI, CHINESE])
def test_the_default_model_finds_a_translation(texts):
    assert cosines(DEFAULT, texts, ENGLISH).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("model", "texts"),
    [(ENGLISH_ONLY, THAI), (ENGLISH_ONLY, ("龘靐齉", "爨驫麤")), (DEFAULT, ("ᏣᎳᎩ", "ᎦᏬᏂᎯᏍᏗ"))],
)
def test_texts_that_a_model_cannot_read_are_alike_only_if_they_are_the_same(model, texts):
    found = cosines(model, texts, texts)
    assert np.allclose(np.diag(found), 1, atol=1e-4)
    assert found[0, 1] < NEAR


def test_words_are_found_without_spaces_and_keep_their_vowel_signs():
    def words(text):
        return set(pattern_of("", [("text", text)]).words.tolist())

    assert len(words("发现注入攻击") & words("疑似注入攻击行为")) == 3
    assert words("SQL注入") == words("sql 注入")
    assert gist("हमला रोका", [("note", THAI[0])]) == f"हमला रोका {THAI[0]}"
