import pytest

from skinedge_export.recipe import Cnn, Recipe, Teacher


def test_a_member_may_be_named_teacher_unless_the_recipe_has_one():
    members = (Cnn(name="teacher", backbone="mobilenetv2"),)
    assert Recipe(members).members == members
    with pytest.raises(ValueError, match="different names"):
        Recipe(members, teacher=Teacher())
