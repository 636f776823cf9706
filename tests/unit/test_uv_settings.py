from stepwatch.sources.environments.uv_settings import read_uv_indexes


def test_a_named_index_gets_its_credentials(tmp_path, monkeypatch):
    (file := tmp_path / "uv.toml").write_text(
        '[[index]]\nname = "our-lab"\nurl = "https://example.invalid/simple"'
    )
    monkeypatch.setenv("UV_CONFIG_FILE", str(file))
    monkeypatch.setenv("UV_INDEX_OUR_LAB_USERNAME", "ci")
    monkeypatch.setenv("UV_INDEX_OUR_LAB_PASSWORD", "a/b@c")
    assert read_uv_indexes().extras == ["https://ci:a%2Fb%40c@example.invalid/simple"]
