"""The manual's links lead somewhere, and its examples run."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDE = ["start.md", "networks.md", "functions.md", "tuning.md", "cluster.md"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def block(page, language, word):
    """The page's one block that has this word."""
    (found,) = (text for text in blocks(page, language) if word in text)
    return found


def shell(script, folder, bin_folder=None):
    path = f"{bin_folder or Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-euo", "pipefail", "-c", script]
    result = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_section_stands_twice(page):
    headings = re.findall(r"^## .*", page.read_text(), re.M)
    assert len(headings) == len(set(headings))


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[2:])


def test_each_page_of_the_guide_links_to_the_others():
    for name in GUIDE:
        navigation = re.search(r"^Guide: .*", (ROOT / "docs" / name).read_text(), re.M)[0]
        assert re.findall(r"\((.*?)\)", navigation) == [other for other in GUIDE if other != name]


def test_the_architecture_pages_option_is_the_real_one():
    (code,) = blocks("docs/architecture.md", "python")
    assert code in (ROOT / "hierfeat/targets/power_sum.py").read_text()


def test_the_readmes_call_is_the_guides():
    # test_one_call.py runs it.
    assert blocks("README.md", "python") == blocks("docs/networks.md", "python")[:1]


@pytest.mark.slow
def test_the_guide_to_functions(tmp_path):
    module, script = blocks("docs/functions.md", "python")
    (tmp_path / "mine.py").write_text(module)
    (tmp_path / "script.py").write_text(script)
    measured, swept = (shell(x, tmp_path) for x in blocks("docs/functions.md", "sh"))
    k = re.search(r"^mine\.run +([\d.]+) +\[", measured, re.M)[1]
    assert float(k) == pytest.approx(1, abs=0.35)
    assert "args.shrink=0.1" in swept
    low, high = re.search(r"\[(.*), (.*)\]", shell("python script.py", tmp_path)).groups()
    assert float(low) < 1 < float(high)
    assert "<svg" in (tmp_path / "scaling.svg").read_text()


@pytest.mark.slow
def test_the_guide_to_loading_a_run(tmp_path):
    (tmp_path / "script.py").write_text(block("docs/store.md", "python", "hierfeat.load"))
    output = shell("".join(blocks("docs/store.md", "sh")) + "python script.py", tmp_path)
    again, recorded = re.search(r"^(0\.\d+) (0\.\d+)$", output, re.M).groups()
    assert float(again) == pytest.approx(float(recorded), rel=1e-4)


@pytest.mark.slow
def test_the_python_example(tmp_path):
    (code,) = blocks("docs/method.md", "python")
    (tmp_path / "example.py").write_text(code)
    assert float(re.search(r"'test_mse': ([\d.]+)", shell("python example.py", tmp_path))[1]) < 0.3


@pytest.mark.slow
def test_the_guide_to_adding_parts_works_from_outside_the_package(tmp_path):
    guide = (ROOT / "docs/extending.md").read_text()
    for name, text in re.findall(r"^`(mine/.*?)`:\n\n```\w+\n(.*?)^```", guide, re.M | re.S):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    shell(*blocks("docs/extending.md", "sh"), tmp_path)
    rows = list(csv.DictReader(shell("hierfeat export results", tmp_path).splitlines()))
    assert sorted((row["trainer"], row["trainer.k"]) for row in rows) == [
        ("layerwise", ""),
        ("neighbours", "1"),
        ("neighbours", "5"),
    ]
    assert all(float(row["test_mse"]) < 0.5 for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [f"docs/{name}.md" for name in ("start", "method", "beyond", "baselines")]
)
def test_the_pages_commands(tmp_path, page):
    assert all(shell(script, tmp_path) for script in blocks(page, "sh"))


@pytest.mark.slow
def test_tuning_on_a_grid(tmp_path):
    assert shell(block("docs/sweeps.md", "sh", "tune.over"), tmp_path)


@pytest.mark.slow
def test_measuring_along_another_axis(tmp_path):
    in_r = shell(*blocks("docs/measure.md", "sh"), tmp_path)
    assert re.search(r"^spectral .*\d\.\d\d +\[.* 2 to 6", in_r, re.M)


@pytest.mark.slow
def test_the_guide_to_tuning(tmp_path):
    module, script = blocks("docs/tuning.md", "python")
    (tmp_path / "mine.py").write_text(module)
    (tmp_path / "script.py").write_text(script)
    printed = shell(*blocks("docs/tuning.md", "sh"), tmp_path)
    k, reason, exponent = shell("python script.py", tmp_path).split()
    assert f" {float(k):.2f} " in printed
    assert reason == "precision"
    assert (float(k), float(exponent)) == pytest.approx((1, -1), abs=0.25)


@pytest.mark.slow
def test_the_guide_to_networks_and_data(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    attention = shell(*blocks("docs/networks.md", "sh"), tmp_path)
    signum, digits = (shell(x, tmp_path) for x in blocks("docs/code.md", "sh"))
    for name in ("end_to_end", "linearized", "ntk"):
        assert re.search(rf"^{name} .*\d\.\d\d +\[", attention, re.M)
    assert json.loads(signum)["test_mse"] < 0.3
    assert re.search(r"^rfm .*0\.\d\d +\[", digits, re.M)


def test_the_task_and_the_optimizer_are_the_tested_ones():
    _, task = blocks("docs/networks.md", "python")  # test_one_call.py runs the first
    (optimizer,) = blocks("docs/code.md", "python")
    assert task in (ROOT / "examples/tokens.py").read_text()
    assert optimizer.partition("\n\n\n")[2] in (ROOT / "tests/trainers/own_code.py").read_text()


@pytest.mark.slow
def test_the_guide_to_laws(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    commands, output = (block("docs/exponents.md", kind, "coupons") for kind in ("sh", "text"))
    assert shell(commands, tmp_path).endswith(output)


@pytest.fixture
def clone(tmp_path):
    """A repository of the working tree's files, as a user would get it."""
    (folder := tmp_path / "clone").mkdir()
    files = "git ls-files -z --cached --others --exclude-standard"
    shell(f"{files} | tar --null -T - -c | tar -x -C '{folder}'", ROOT)
    author = "-c user.name=test -c user.email=test@example.org"
    shell(f"git init -q && git add -A && git {author} commit -qm copy", folder)
    return folder


@pytest.mark.slow
def test_the_readmes_commands_in_a_fresh_clone(clone):
    # `make test` is what is running this.
    script = "".join(blocks("README.md", "sh")).replace("make test", "true")
    output = shell(script, clone, bin_folder="/nonexistent")
    assert (
        2
        < float(re.search(r"^layerwise +([\d.]+)", output, re.M)[1])
        < 5
        < float(re.search(r"^ntk_predicted.*?(\d\.\d+)", output, re.M)[1])
    )
    assert (clone / "demo/scaling.png").stat().st_size > 10_000
    assert shell("git status --porcelain", clone) == ""


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_works_from_any_folder_and_leaves_only_the_store(clone, tmp_path, source):
    requirement = f"git+file://{clone}"
    if source == "wheel":
        shell("pip wheel -q --no-deps -w ../wheels ./", clone)
        requirement = next((tmp_path / "wheels").glob("*.whl"))
    shell(f"python -m venv env && env/bin/pip install -q --no-deps '{requirement}'", tmp_path)
    # It borrows our dependencies. A folder on the path doesn't bring our editable install along.
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    shell("rm -rf clone && mkdir elsewhere", tmp_path)
    (tmp_path / "elsewhere/analysis.py").write_text("raise SystemExit('a file of the user')")
    script = """
        python -c 'import hierfeat; print(hierfeat.__file__)'
        hierfeat sweep demo trainer=ntk_predicted
        hierfeat sweep d=4 n=512 network.m1=32
        hierfeat figures atlas --dry-run
        hierfeat fit results --metric test_mse --threshold 0.1
        hierfeat report results -o results/report.html
    """
    output = shell(script, tmp_path / "elsewhere", bin_folder=tmp_path / "env/bin")
    assert output.startswith(str(packages))
    assert re.search(r"ntk_predicted.* 7\.\d\d ", output)
    assert sorted(os.listdir(tmp_path / "elsewhere")) == ["analysis.py", "results"]
