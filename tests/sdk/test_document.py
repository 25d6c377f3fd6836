"""Specs as people save them."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from spikepod.errors import InputError
from spikepod.spec import dump_spec, load_spec, parse_spec

YAML = "name: café\ndata:\n  source: shd\n  dt: 1e-3\n  binary: true\n"
DOCUMENT = {"name": "café", "data": {"source": "shd", "dt": 0.001, "binary": True}}
JSON = json.dumps(DOCUMENT, indent="\t")


def load(tmp_path, content, *overrides):
    path = tmp_path / "spec"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_spec(path, overrides)


@pytest.mark.parametrize(
    "content",
    [
        YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        YAML.replace("\n", "\r").encode("cp1252"),
        YAML.encode("utf-16"),
        "# 数字\n".encode("gbk") + YAML.encode(),
        f"```yaml\n---\n{YAML}```\n",
        YAML.replace(" ", "\u00a0").replace("é", "e\u0301"),
        YAML.replace("true", "Yes  # a comment").replace("1e-3", "'0.001'"),
        JSON,
        JSON.encode("utf-16"),
        "// for the paper\n" + JSON.replace("true", "true, // not counts"),
        "{name: café, data: {source: shd, dt: .001, binary: true}}",
    ],
    ids=lambda _: "",
)
def test_every_way_of_saving_reads_the_same(tmp_path, content):
    assert load(tmp_path, content).model_dump(exclude_unset=True) == DOCUMENT


@pytest.mark.parametrize("text", ["no", "010", "1:30", "2025-01-01", "0x1F", "a // b"])
def test_text_stays_text(tmp_path, text):
    assert load(tmp_path, YAML.replace("café", text)).name == text
    assert load(tmp_path, JSON.replace("caf\\u00e9", text + "\\ud83d\\ude00")).name == text + "😀"


@pytest.mark.parametrize("text", ["1e-3", "1.50", "1_000"])
def test_a_label_like_a_number_keeps_its_spelling(tmp_path, text):
    spec = load(tmp_path, YAML.replace("café", text) + f"tags: [a, {text}]\n")
    assert (spec.name, spec.tags, spec.data.dt) == (text, ["a", text], 0.001)


def test_a_leading_zero_is_not_octal(tmp_path):
    assert load(tmp_path, YAML + "seed: 010").seed == 10


def test_an_override_changes_only_its_own_copy_of_an_alias(tmp_path):
    text = YAML + "model: {layers: [&wide {size: 9}, *wide, {<<: *wide, size: 7}]}"
    layers = load(tmp_path, text, "model.layers.0.size=3").model.layers
    assert [layer.size for layer in layers] == [3, 9, 7]


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 15))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("- a", "a spec is a mapping"),
        (YAML + "data: {steps: 5}", "'data' is given twice"),
        ('{"seed": 1, "seed": 2}', "'seed' is given twice"),
        (YAML.replace("  dt", "\tdt"), "line 4, column 1: YAML takes no tabs"),
        (YAML.replace("  dt", "   dt"), "line 4, column 6: .* check the indentation"),
        (YAML.replace("shd", '"C:\\Users\\me"'), "use single quotes"),
        (JSON[:-1], "line 8, column 1: expecting"),
        (YAML.replace("café", "цифры").encode("cp1251"), "save the file as UTF-8"),
        (b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08\0", "is not a spec"),
        ("#" * 2_000_000, "at most 1 MiB"),
        ("a: !!python/name:os.getcwd", "line 1"),
        (LAUGHS, "aliases repeat more than 64 KiB"),
        ("a: &a [*a]", "nested too deeply"),
        ("[" * 5000, "nested too deeply"),
        ("a: &a {<<: *a}", "nested too deeply"),
        ('{"name": "' + '\\"' * 400_000, "unterminated string"),
        (f"name: &a {'x' * 30_000}\ntags: [{'*a,' * 3000}]", "aliases repeat more than"),
        (f"tags: [{'1,' * 500_000}]", "more than 20,000 values"),
        (json.dumps({"tags": [1] * 30_000}), "more than 20,000 values"),
        (json.dumps({"k" * 300: 1}), "longer than 256 characters"),
        ("seed: !!bool maybe", "line 1, column 7: this is no !!bool"),
        ("seed: !!int ''", "this is no !!int"),
        (f"seed: !!float {'1:' * 400}1", "this is no !!float"),
        (f"seed: !!int {'1:' * 400_000}1", "this number is too long"),
        (f'{{"seed": {"9" * 5000}}}', "a number or an escape that is too large"),
        (r'name: "\UFFFFFFFF"', "a number or an escape that is too large"),
        (r'name: "\ud83d"', "half of a surrogate pair"),
        ("name: !!timestamp soon", "no use for the tag '!!timestamp'"),
        ("name: !!binary /w==", "no use for the tag '!!binary'"),
        (f"name: *{'a' * 100_000}", "undefined alias 'a{1,200}$"),
    ],
    ids=lambda _: "",
)
def test_a_fault_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"spec: .*{cause}"):
        load(tmp_path, content)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        (f"tags.{'9' * 5000}=a", "should be . or a position from 0 to 49"),
        (f"tags.*=[{'1,' * 1000}]", "would set more than 20,000 values"),
        ("a." * 100 + "a=1", "nested too deeply"),
        ("seed=!!bool maybe", "this is no !!bool"),
    ],
    ids=lambda _: "",
)
def test_a_fault_in_an_override_is_named_briefly(tmp_path, override, cause):
    with pytest.raises(InputError, match=cause) as raised:
        load(tmp_path, YAML + f"tags: [{'a,' * 50}]", override)
    assert len(str(raised.value)) < 500


# What YAML, or our reading of it, could take for something other than text.
SIGNS = [*"0123456789eE+-._:~#'\"\\%&*!|>=<?[]{},` \t\n\r\0\x1a\x85\xa0\u0301\u2028\ufeff\ufffd😀"]
SIGNS += ["null", "None", "true", "no", "0x", ".inf", "---", "```", "<<", "// ", "a" * 40]
TEXTS = st.text(max_size=100) | st.lists(st.sampled_from(SIGNS), max_size=8).map("".join)


@given(TEXTS.filter(lambda text: len(text) <= 100))
@example("1e-3")
@example(" e\u0301\xa0\ufffd\x85")
@example(" a ")
def test_any_name_or_tag_reads_back_as_it_was_dumped(tmp_path_factory, text):
    spec = parse_spec({"name": text, "tags": [text], "data": {"source": "shd"}})
    assert load(tmp_path_factory.getbasetemp(), dump_spec(spec)) == spec


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="gone: no such file"):
        load_spec(tmp_path / "gone")
