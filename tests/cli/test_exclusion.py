import fcntl


def test_a_second_measuring_command_waits_its_turn_and_says_so(toy):
    toy.commit()
    with open(toy.variables["STEPWATCH_LOCK_FILE"], "w") as lock:
        print(4242, file=lock, flush=True)
        fcntl.flock(lock, fcntl.LOCK_EX)
        second = toy.start("run")
        said = second.stderr.readline()
        assert "Waiting for another stepwatch command (process 4242)" in said
        assert not toy.results.exists()
    second.communicate(timeout=120)
    assert second.returncode == 0
    assert toy.rounds("time_work")
