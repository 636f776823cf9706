"""The real suite on real releases. Only counts are asserted: times belong in evaluation/."""

from support.suites import ONCE, measured, use_suite


def test_it_runs_and_an_edited_helper_starts_new_series(toy):
    use_suite(toy, "benchmarks/accelerate_suite/asv.conf.json", CUDA_VISIBLE_DEVICES="")
    report = toy.json("run", "--releases", "0.32.0", "0.32.1", *ONCE)
    assert (report["failures"], set(report["skipped"].values())) == ([], {"no GPU"})
    rounds = measured(toy, "time_first_forward")
    assert all(
        rounds[each, "'3 x 16x16'", "'bin'", "'disk'"]["samples"] for each in report["measured"]
    )

    def versions():
        toy.stepwatch("run", "--releases", "0.32.1", "--bench", r"device_map\(8", *ONCE)
        return {each["name"]: each["version"] for each in toy.logged("suite")[-1]["benchmarks"]}

    def edited_by(file, old, new):
        before, path = versions(), toy.folder / file
        path.write_text(path.read_text().replace(old, new))
        return {name.split(".")[1] for name, each in versions().items() if each != before[name]}

    helper = "shared/_common/warm.py"
    assert edited_by(helper, "    buffer =", "    # A remark.\n    buffer =") == set()
    assert edited_by(helper, "1 << 20", "1 << 21") == {"Dispatch", "Planning"}
    assert edited_by("accelerate_suite/loading.py", "atol=1e-3", "atol=1e-2") == {"Dispatch"}
