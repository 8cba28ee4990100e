import pytest

from reverie.substrate import compiled


@pytest.mark.parametrize("baked_in", ["limits", "tokens", "stream.rows", "arithmetic"])
def test_a_kernel_is_compiled_anew_when_a_module_that_it_bakes_in_changes(monkeypatch, baked_in):
    read, kernel = compiled._source_and_imports, "reverie.substrate.stream.intake"

    def edited(module):
        source, imports = read(module)
        return source + b"#" * (module == f"reverie.substrate.{baked_in}"), imports

    before = compiled.stamp_of(kernel)
    monkeypatch.setattr(compiled, "_source_and_imports", edited)
    assert compiled.stamp_of.__wrapped__(kernel) != before
