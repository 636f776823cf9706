"""The real suite on real releases. Only counts are asserted: times belong in evaluation/."""

from support.suites import ONCE, measured, use_suite

CONFIG = "benchmarks/transformers_suite/asv.conf.json"
MBART, GPT2 = "'mbart-0.314M'", "'gpt2-0.13M'"


def test_4_28_initialises_more_and_5_4_cannot_load_mbart(toy):
    use_suite(toy, CONFIG, CUDA_VISIBLE_DEVICES="")
    toy.stepwatch("run", "--releases", "4.27.4", "4.28.0", "--bench", "random.*mbart.*bin", *ONCE)
    drawn = measured(toy, "track_random_numbers")
    (before,), (after,) = (drawn[each, MBART, "'bin'"]["samples"] for each in ("4.27.4", "4.28.0"))
    assert after > before + 100_000 > 200_000

    (own,) = (toy.root / "fixtures").glob("gpt2-*-bin-*")
    toy.variables["BENCH_CHECKPOINT"] = str(own)
    toy.stepwatch("run", "--releases", "5.4.0", *ONCE, status=3)
    rounds = [each for each in toy.logged("round") if not each.get("anchor")]
    failed = [each for each in rounds if "failure" in each]
    assert {each["row"][2][0] for each in failed} == {MBART}
    assert all("'scale_embedding' expected int" in each["failure"]["message"] for each in failed)
    assert {each["skipped"] for each in rounds if "'cuda'" in each["row"][2]} == {"no GPU"}
    assert len({each["row"][0] for each in rounds if "samples" in each}) == 11

    loads = measured(toy, "Load.time_first_forward")
    assert "samples" in loads["5.4.0", repr(str(own)), "'bin'", "'cpu'"]
    assert "has no model" in loads["5.4.0", repr(str(own)), "'safetensors'", "'cpu'"]["skipped"]
    counters = loads["5.4.0", GPT2, "'safetensors'", "'cpu'"]["counters"]
    phases = [name for name in counters if name.startswith("phase:")]
    assert phases == ["phase:from_pretrained", "phase:first_forward"]
    assert measured(toy, "track_random_numbers")["5.4.0", GPT2, "'bin'"]["samples"] == [0]

    incidents = {(i["kind"], i["after"], i["cause"]) for i in toy.json("detect")["incidents"]}
    assert ("regression", "4.28.0", "code") in incidents
    assert ("broke", "5.4.0") in {incident[:2] for incident in incidents}
