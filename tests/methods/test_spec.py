import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftproof import InputError
from shiftproof.methods.anchor.method import Anchor
from shiftproof.methods.catalogue import METHODS
from shiftproof.methods.controls import control_for
from shiftproof.methods.mixup import Mixup
from shiftproof.methods.spec import parse_spec, parse_specs


def test_settings_reach_their_method_and_the_recipe():
    text = "mixup:alpha=1e+0:lr=0.5+anchor:mask=0:references=99:predict=mean:rescale=true:epochs=3"
    spec = parse_spec(text)
    anchor = Anchor(mask=0, references=99, predict="mean", rescale=True)
    assert (spec.text, spec.methods) == (text, (anchor, Mixup(alpha=1)))
    assert (spec.epochs, spec.lr) == (3, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ancor", "did you mean 'anchor'"),
        ("anchor:maks=0", "did you mean 'mask'"),
        ("anchor:per=samples", "did you mean 'sample'"),
        ("anchor:mask", "has no value"),
        ("anchor:mask=1", "below 1"),
        ("anchor:mask=nan", "below 1"),
        ("anchor:mask=0:mask=0.1", "set twice"),
        ("anchor:rescale=true", "predict=mean"),
        ("anchor:references=4:predict=mean", "passes must be at most"),
        ("anchor:epochs=1+mixup:epochs=2", "set twice"),
        ("ensemble:members=1", "at least 2"),
        ("ensemble:members=2.5", "whole number"),
        ("erm:epochs=0", "at least 1"),
        ("erm:lr=inf", "finite"),
        ("mixup:alpha=0", "above 0"),
        ("augmix:severity=11", "severity"),
        ("forde:members=1", "at least 2"),
        ("forde:mix=1.5", "mix must be from 0"),
        ("forde:mix=nan", "mix must be from 0"),
        ("forde:strength=-1", "at least 0"),
        ("forde:share=0", "above 0"),
        ("forde:exact=true:share=0.5", "whole batch"),
        ("forde:mix=0:rank=4", "no principal components"),
        ("forde+ensemble", "each is an ensemble"),
        ("repulsive:space=input", "weight, function, feature"),
        ("mixup+mixup", "joined with itself"),
        ("mixup+", "Unknown method ''"),
        ("anchor,erm+anchor:mask=0.2", "same method"),
        ("ema+smooth,smooth+ema", "same method"),
        (" , ", "No method"),
    ],
)
def test_a_bad_spec_says_what_is_wrong(text, message):
    with pytest.raises(InputError, match=message):
        parse_specs(text)


PIECES = [*METHODS, *":=+, ", ":mask=", ":epochs=", ":members=", "0", "2", ".5", "-1", "e", "nan"]


@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join) | st.text())
def test_any_text_gives_specs_or_our_error(text):
    try:
        specs = parse_specs(text)
    except InputError:
        return
    assert specs == parse_specs([spec.text for spec in specs])


@pytest.mark.parametrize(
    ("text", "control"),
    [
        ("erm", None),
        ("erm:epochs=40", None),
        ("anchor", None),
        ("anchor:epochs=12", None),
        ("anchor:epochs=30", "erm:epochs=30"),
        ("anchor:per=penalty", "erm:epochs=20"),
        ("forde:lr=0.05", "ensemble:members=4:lr=0.05"),
        ("forde", "ensemble:members=4"),
        ("forde:frozen=true:members=9", "ensemble:members=9:frozen=true"),
        ("ensemble:frozen=true", None),
        ("ensemble", "erm:epochs=40"),
        ("anchor+ensemble:members=3", "ensemble:members=3"),
    ],
)
def test_a_control_spends_as_much_in_the_plain_way(text, control):
    found = control_for(parse_spec(text), default_epochs=10)
    assert (found and found.text) == control
