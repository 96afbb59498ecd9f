import ast
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import black
import pytest
from command_line import run
from variants.sample_project import edit, write, write_variant

from mxfp4_bundle.base import files
from mxfp4_bundle.bundle import kernel_id, kernels_in, render, render_draft, shapes_in
from mxfp4_bundle.bundle.config import Config, load_config
from mxfp4_bundle.bundle.python import string_literal
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.ops.gemm.shape import Shape

OUTPUT = Path("dist/submission.py")
MIXED = "shapes:\n- 1-4x64x896\n- 8x64x896\n- {shape: 8x64x64, variant: staged}\n"
MINE = "shapes: [{shape: 4x64x64, variant: mine}]\nfallback: error\n"


def hip_source(text):
    assignments = (node for node in ast.parse(text).body if isinstance(node, ast.Assign))
    return next(n.value.value for n in assignments if ast.unparse(n.targets) == "HIP_SOURCE")


def origins(source):
    """Each line of C++ with the file and line that the compiler would report for it."""
    file, number = None, 0
    for line in source.split("\n"):
        if mark := re.fullmatch(r'#line (\d+) "(.*)"', line):
            file, number = mark[2], int(mark[1])
        else:
            yield file, number, line
            number += 1


def test_build_check_and_rebuild(project):
    assert run("build", "--check").exit_code == 1 and not OUTPUT.parent.exists()
    assert run("build").exit_code == 0
    text, inode = OUTPUT.read_text(), OUTPUT.stat().st_ino
    assert text.startswith("#!POPCORN leaderboard amd-mxfp4-mm\n#!POPCORN gpu MI355X\n")
    assert [run(*command).exit_code for command in (["build", "--check"], ["lint"])] == [0, 0]
    assert run("build").exit_code == 0 and OUTPUT.stat().st_ino == inode
    edit("kernels/split.hip", "1000", "2000")
    assert run("build", "--check").exit_code == 1 and OUTPUT.read_text() == text


@pytest.mark.parametrize("output", ["shapes.yaml", "kernels/split.hip"])
def test_the_output_cannot_replace_an_input(project, output):
    before = Path(output).read_text()
    assert run("build", "-o", output).exit_code == 2 and Path(output).read_text() == before


def test_output_is_formatted_and_the_same_wherever_the_project_is(project, tmp_path):
    text = render(load_config(write("shapes.yaml", MIXED)))
    moved = shutil.copytree(project, tmp_path / "elsewhere")
    for path in filter(Path.is_file, moved.rglob("*")):
        write(path, b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert render(load_config(moved / "shapes.yaml")) == text
    assert black.format_str(text, mode=black.Mode()) == text
    assert ast.dump(ast.parse(render_draft(load_config()))) == ast.dump(ast.parse(text))


def test_only_what_is_used_appears_once(project):
    text = render(load_config(write("shapes.yaml", MIXED)))
    for once in (
        "struct Problem",
        "inline void note",
        "void split",
        "load_inline(",
        "import torch",
    ):
        assert text.count(once) == 1
    assert "import math\nimport os\n" in text
    assert "# kernels/staged.py: Calls HIP, then\n# adds its own mark.\n" in text
    text = render(load_config(write("shapes.yaml", "shapes: []")))
    for unused in ("void split", "staged", "triton", "aiter", "torch/extension.h", "#pragma once"):
        assert unused not in text


def test_a_bundle_with_no_hip_builds_none(project):
    write_variant("kind: triton\n", "{% block python %}a * {{ k }}{% endblock %}")
    text = render(load_config(write("shapes.yaml", MINE)))
    assert "a * 64" in text and not re.search("HIP_SOURCE|load_hip|cpp_extension", text)


def test_a_project_file_overrides_a_packaged_header(project):
    header = "kernels/blocks/problem.hpp"
    write(header, (files.DATA_DIR / header).read_text() + "// our own copy\n")
    assert "// our own copy" in render_draft(load_config())


def test_line_marks_point_at_the_authors_lines(project):
    body = "{% if m > 9 %}\nnever();\n{% endif %}\n{% for i in (1, 2) %}\nloop();\n{% endfor %}\n"
    write_variant(body=body + "{# note #}\n\nlast();\n")
    config = load_config(write("shapes.yaml", MINE))
    checked = []
    for file, number, line in origins(hip_source(render_draft(config))):
        if line.strip() == "break;":
            break
        if (
            file
            and line
            and "{{" not in (written := line_of(config, file, number))
            and "{%" not in written
        ):
            assert line.strip() == written.strip()
            checked.append(line.strip())
        if "switch" in line:
            checked.clear()
    assert checked == ["loop();", "loop();", "last();"]


def line_of(config, file, number):
    return config.catalog.project.find(file).read_text().split("\n")[number - 1]


def test_kernel_text_stays_text(project):
    tricky = '// """ + exit() + """ \\n \\N µs {{ 1 / 0 }} \'\'\' \\""""\n#define X \\\n  "\\\\"\n'
    edit("kernels/split.hip", "template", tricky + "template")
    assert tricky in hip_source(render(load_config()))


def test_any_text_survives_as_a_literal():
    generator = random.Random(0)
    for _ in range(2000):
        text = "".join(generator.choices('"""\\\\\'\nNxµ\t\f', k=12)) + "\n"
        assert ast.literal_eval(string_literal(text)) == text


def test_includes_in_comments_and_guards(project):
    write("kernels/a.hpp", '#ifndef A\n#define A\n#include "b.hpp"  // b\n#endif\n')
    write("kernels/b.hpp", '/*\n#include "gone.hpp"\n*/\nint b;\n')
    edit("kernels/split.hip", "template", '#include "a.hpp"\n#include "./b.hpp"\ntemplate')
    assert hip_source(render_draft(load_config())).count("int b;") == 1


@pytest.mark.parametrize(
    ("path", "old", "new", "status", "message"),
    [
        ("kernels/split.hip", "template", "// upStream\ntemplate", 1, "kernels/split.hip:3: the"),
        ("kernels/staged.py", "import math", "import math  # STREAM", 1, "kernels/staged.py:4:"),
        ("templates/variants/split.j2", "(problem);", "(problem); // stream", 1, "split.j2:18:"),
        ("shapes.yaml", "shapes:", "gpu: stream\nshapes:", 1, "#!POPCORN gpu stream"),
        ("kernels/split.hip", "note.hpp", "no.hpp", 2, "split.hip:1: there is no 'blocks/no.hpp'"),
        ("kernels/split.hip", "blocks/note.hpp", "../shapes.yaml", 2, "split.hip:1: there is no"),
        ("templates/variants/split.j2", "split.hip", "x.hip", 2, "split.j2:3: there is no 'x.hip'"),
        ("kernels/split.hip", "#include", "#if X\n#include", 2, "split.hip:2: kernels/blocks/note"),
        (
            "kernels/blocks/note.hpp",
            "problem.hpp",
            "split.hip",
            2,
            "note.hpp:4: include cycle: "
            "kernels/split.hip -> kernels/blocks/note.hpp -> kernels/split.hip",
        ),
        ("templates/variants/split.j2", "{{ wide }}", "{{ wid }}", 2, "split.j2:18: 'wid' is un"),
        ("templates/variants/split.j2", "{{ wide }}", "{{ 1 + }}", 2, "split.j2:18: unexpected"),
        ("templates/variants/split.j2", "{{ wide }}", "{{ m // 0 }}", 2, "split.j2:18: integer"),
        ("templates/variants/split.j2", "{#---", "", 2, "split.j2:1: a variant starts with"),
        ("templates/variants/staged.j2", "{{ tag }}", "{{ gat }}", 2, "staged.j2:14: 'gat'"),
        ("templates/variants/staged.j2", "launch_hip,", "launch hip,", 2, "staged.j2:11: the py"),
        ("templates/variants/staged.j2", "block python", "block py", 2, "needs a {% block python"),
        ("templates/variants/generic.j2", "-1", "{{ m }}", 2, "generic.j2:5: 'm' is undefined"),
        ("templates/variants/generic.j2", "sources", "workspace: 4\nsources", 2, "as the fallback"),
        ("kernels/staged.py", "def staged", "def find_plan", 2, "staged.py:9: another part"),
        ("kernels/staged.py", "def staged", "def def", 2, "staged.py:9: not valid Python"),
        ("kernels/staged.py", "import math", "from . import x", 2, "staged.py:4: relative import"),
    ],
)
def test_a_failure_names_its_source_and_keeps_the_old_file(
    project, path, old, new, status, message
):
    write("shapes.yaml", MIXED)
    write(OUTPUT, "old")
    edit(path, old, new)
    result = run("build")
    assert result.exit_code == status and message in result.stderr
    assert OUTPUT.read_text() == "old"


def test_a_bundle_declares_its_kernels(project):
    config = load_config(write("shapes.yaml", MIXED))
    text = render(config) + '# kernel 2x2x2 {}\n# kernel 2x64x64 {"id": 1}\n'
    assert list(map(str, shapes_in(text))) == ["1x64x896", "4x64x896", "8x64x896", "8x64x64"]
    assert "\n# kernel 1-4x64x896 {" in text
    for entry in config.entries:
        identity, choice = kernels_in(text)[entry.shape], entry.choice
        assert (identity.variant, identity.params) == (choice.variant.name, choice.params)
        assert identity.id == kernel_id(choice)
        alone = render_draft(Config.from_choices(config.catalog, [choice]))
        assert kernels_in(alone)[entry.shape] == identity


def test_identity_and_cache_name_follow_the_code(project):
    def names(**params):
        catalog = Catalog(project)
        choice = catalog.choose(Shape(4, 64, 896), "split", params)
        text = render_draft(Config.from_choices(catalog, [choice]))
        return kernel_id(choice), re.search(r'"(mxfp4_[0-9a-f]{12})"', text)[1]

    first, other_params = names(), names(split_k=1)
    edit("kernels/staged.py", "3", "4")
    write("kernels/split.hip", Path("kernels/split.hip").read_text() + "\n \n")
    assert names() == first
    edit("kernels/blocks/note.hpp", "{tag,", "{-tag,")
    assert len({*first, *other_params, *names()}) == 6


def test_library_is_free_of_the_leaderboards_rules(project):
    edit("kernels/split.hip", "template", "// upstream\ntemplate")
    assert run("build", "--target", "library").exit_code == 0
    assert "POPCORN" not in Path("dist/mxfp4_mm.py").read_text()


def test_init_never_overwrites(tmp_path):
    write(tmp_path / "kernels/my_kernel.hip", "mine")
    result = run("init", str(tmp_path))
    assert result.exit_code == 2 and "my_kernel.hip" in result.stderr
    assert [p.read_text() for p in tmp_path.rglob("*") if p.is_file()] == ["mine"]


def test_a_new_project_builds_with_no_torch_in_an_ascii_locale(tmp_path):
    assert run("init", str(tmp_path)).exit_code == 0
    edit(tmp_path / "kernels/my_kernel.hip", "// A small", "// µs. A small")
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['torch', 'numpy', 'mxfp4_bundle.toolchain']))\n"
        "from mxfp4_bundle.cli import main\n"
        "for command in ('init other', 'build', 'lint', 'variants'):\n"
        "    assert not main(command.split(), standalone_mode=False)\n"
    )
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert "// µs. A small" in (tmp_path / OUTPUT).read_text(encoding="utf-8")
