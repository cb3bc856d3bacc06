import pytest

from tigon_models.guests import is_guest


@pytest.mark.parametrize("user_id", [None, "", "undefined", "NULL", " Guest ", "None", "NaN", "-1"])
def test_a_placeholder_is_a_guest(user_id):
    assert is_guest(user_id)


@pytest.mark.parametrize("user_id", ["0", "guest-17", "nullable", "ann"])
def test_an_id_that_resembles_one_is_a_user(user_id):
    assert not is_guest(user_id)
