import io
import os

import pytest

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.tasks.files import MAX_PROMPT_BYTES
from ralph_sandbox.tasks.promise import NO_FINISH

AWKWARD = " Fix $HOME, $(date), `id`, 'a' \"b\" \\n\r\n\tcafé cafe\u0301 日本語 \x1b[0m \n\n"


@pytest.mark.parametrize("text", [AWKWARD, AWKWARD * (500_000 // len(AWKWARD))], ids=["short", "500kB"])
def test_the_task_is_kept_byte_for_byte_from_any_source(load, text):
    assert load({}, text).prompt == text
    assert load({"task.md": text}, "task.md").prompt == text
    assert load({}, "-", stdin=io.BytesIO(text.encode())).prompt == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_prompt_is_the_same_in_any_unicode_encoding(load, encoding):
    assert load({"PROMPT.md": AWKWARD.encode(encoding)}).prompt == AWKWARD


def test_the_prompts_file_is_remembered(load, root):
    assert load({"PROMPT.md": "Fix it"}).prompt_file == str(root / "PROMPT.md")
    assert load({}, "Fix it").prompt_file is None


def test_a_task_can_come_from_a_pipe(load):
    reader, writer = os.pipe()
    os.write(writer, b"Fix it")
    os.close(writer)
    assert load({}, f"/dev/fd/{reader}").prompt == "Fix it"
    os.close(reader)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("", r"\(the command line\) is empty"),
        (" \n", "is empty"),
        ("-", r"\(standard input\) is empty"),
        ("empty.md", r"\(empty.md\) is empty"),
        ("big.md", "larger than 1 MB"),
        ("caf\udce9 au lait", "not UTF-8"),
        ("Fix the tests\0", "holds a NUL"),
        ("\udcff\udcfeFix it", "not UTF-8"),
        ("PROMT.md", "no file PROMT.md .* Did you mean PROMPT.md"),
        ("prompt.MD", "Did you mean PROMPT.md"),
        ("docs/task", "no file docs/task"),
        ("./my notes/task.md", "no file"),
        ("my notes/task.md", "no file"),
        ("~/no-such-task.txt", "no file"),
        ("docs/", "Cannot read docs/: Is a directory"),
    ],
)
def test_a_bad_task_is_refused_with_its_cause(load, task, message):
    files = {"PROMPT.md": "x", "empty.md": "\ufeff\n", "docs/a": "", "my notes/a": ""}
    if task == "big.md":
        files[task] = "x" * (MAX_PROMPT_BYTES + 1)
    with pytest.raises(UsageError, match=message):
        load(files, task, stdin=io.BytesIO())


@pytest.mark.parametrize(
    "task",
    ["Update README.md", "Fix docs/a.md", "refactor", "docs", "/review", "/review docs/a.md", "x" * 5000,
     "https://example.test/issues/1", "修复src/main.py中的错误"],
    ids=lambda task: task[:30],
)  # fmt: skip
def test_text_that_only_resembles_a_file_name_is_the_task(load, task):
    assert load({"docs/b": ""}, task).prompt == task


def test_a_name_is_looked_up_where_the_user_stands_and_then_in_the_repo(load):
    files = {"task.md": "top", "sub/task.md": "near", "other.md": "other"}
    assert load(files, "task.md", cwd="sub").prompt == "near"
    assert load(files, "other.md", cwd="sub").prompt == "other"


@pytest.mark.parametrize(
    ("task", "given", "promise"),
    [
        ("Fix it", None, "COMPLETE"),
        ("Say <promise> ALL\n GOOD </promise>, and again <promise>ALL GOOD</promise>", None, "ALL GOOD"),
        ("Use <promise>...</promise>: <promise>OK</promise> or <promise>BLOCKED</promise>", None, "OK"),
        ("End with ALL TASKS COMPLETE", None, "ALL TASKS COMPLETE"),
        ("Say <promise>A</promise> or <promise>B</promise>", " B ", "B"),
        ("Fix it", "<promise>DONE</promise>", "DONE"),
        ("---\ncompletion_promise: 'SHIPPED'\n---\nFix it", None, "SHIPPED"),
    ],
)
def test_the_promise_is_the_flag_or_the_prompts_own(load, task, given, promise):
    assert load({}, task, promise=given).promise == promise


@pytest.mark.parametrize(
    ("task", "given", "message"),
    [
        ("Fix it", " ", "promise is empty"),
        ("<promise>A</promise> <promise>B</promise>", None, "several.*A, B"),
    ],
)
def test_an_empty_or_ambiguous_promise_is_refused(load, task, given, message):
    with pytest.raises(UsageError, match=message):
        load({}, task, promise=given)


def test_a_prompt_with_no_way_to_finish_gets_one_line_of_warning(warnings_of):
    assert warnings_of({}, "Make it better") == (NO_FINISH,)
    assert "\n" not in NO_FINISH


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("Port it. Done when no .js file is left.", {}),
        ("Port it and make all tests pass", {}),
        ("Port it, then say <promise>OK</promise>", {}),
        ("Port it, then say FERTIG", {"promise": "FERTIG"}),
        ("Make it better", {"has_checks": True}),
        ("Make it better", {"tasks": "todo.md"}),
    ],
)
def test_any_way_to_finish_spares_the_warning(warnings_of, task, options):
    assert warnings_of({"todo.md": "- [ ] a"}, task, **options) == ()


def test_a_list_that_is_done_already_is_pointed_out(warnings_of):
    assert "already marked done" in warnings_of({"fix_plan.md": "- [x] a"})[0]


@pytest.mark.parametrize(
    ("entry", "command"),
    [
        ('test_command: "make a && make b"', "make a && make b"),
        ("Test-Command: make", "make"),
        ("test_command:\ttrue  # for now", "true"),
        ("test_command: |\n  make a\n  make b", "make a\nmake b"),
        ("test_command: '! grep -r TODO'", "! grep -r TODO"),
        ("task: Build: a thing\nlabels: [a\ntest_command: make", "make"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_front_matter_gives_the_check_and_the_limit(load, entry, command, end):
    found = load({"RALPH_TASK.md": f"---\n{entry}\nmax_iterations: '15'\n---\n- [ ] a\n".replace("\n", end)})
    assert (found.verify, found.max_iterations) == ((command,), 15)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("test_command: ! grep -r TODO", ":3: test_command: .* single quotes"),
        ("test_command: [ -f done ]", ":3: test_command: .* single quotes"),
        ('test_command: "a" && "b"', ":3: test_command"),
        ("test_command:\n- a\n- b", ":3: test_command"),
        pytest.param("test_command: " + "a " * 400_000, ":3: test_command: .*than 10,000", id="long"),
        ("max_iterations: -1", ":3: max_iterations: '-1' is not a whole number"),
        ("max_iterations: 1\nmax_iterations: 2", ":4: max_iterations is given twice"),
    ],
)
def test_front_matter_that_could_be_misread_is_refused(load, entry, message):
    with pytest.raises(UsageError, match=f"RALPH_TASK.md{message}"):
        load({"RALPH_TASK.md": f"---\ntask: x\n{entry}\n---\n- [ ] a\n"})


def test_front_matter_that_is_never_closed_is_refused(load):
    with pytest.raises(UsageError, match=r"RALPH_TASK\.md:1: .*never closed"):
        load({"RALPH_TASK.md": "---\ntest_command: make\n\n- [ ] a\n"})


def test_front_matter_under_a_title_still_applies(load):
    assert load({"RALPH_TASK.md": "# Mine\n\n---\ntest_command: make\n---\n- [ ] a\n"}).verify == ("make",)


def test_a_prompts_front_matter_applies_and_stays_in_the_prompt(load):
    text = "---\nmax_iterations: 0\n---\n\n# Port the parser\nIn full."
    found = load({"PROMPT.md": text})
    assert (found.prompt, found.max_iterations, found.title) == (text, 0, "Port the parser")


@pytest.mark.parametrize(
    ("prompt", "warned"),
    [
        ("Build the first card marked TODO. When that card works, print <promise>DONE</promise>.", True),
        ("Fix one bug. When all tests pass, print:\n<promise>DONE</promise>", True),
        ("Build one card. When all cards are built, print:\n<promise>DONE</promise>", False),
    ],
)
def test_a_tag_that_may_mean_one_item_is_pointed_out_with_its_source_and_cure(
    load_with_warnings, warnings_of, prompt, warned
):
    found, warnings = load_with_warnings({"PROMPT_build.md": prompt})
    assert (found.promise_source, len(warnings)) == ("PROMPT_build.md", warned)
    for part in ("<promise>DONE</promise>", "PROMPT_build.md", "--completion-promise"):
        assert all(part in warning for warning in warnings)
    assert not any("one item" in warning for warning in warnings_of({}, promise="DONE"))


@pytest.mark.parametrize(
    ("task", "options", "source"),
    [
        ("Fix it", {}, "the default"),
        ("Fix it", {"promise": "OK"}, "your settings"),
        ("---\ncompletion_promise: OK\n---\nFix it", {}, "the front matter"),
        ("End with ALL TASKS COMPLETE", {}, "the command line"),
        ("Say <promise>OK</promise>", {"tasks": "todo.md"}, ""),
    ],
)
def test_the_source_of_the_phrase_that_ends_the_run_is_kept(load, task, options, source):
    assert load({"todo.md": "- [ ] a"}, task, **options).promise_source == source
