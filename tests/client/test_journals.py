"""Both clients' journals against models of servers, which can go or differ at any moment.

A seeded simulation checks the Python journal's answers, and records each step. The C++ journal
must then do the very same with that trace.
"""

import random
import subprocess
from collections import Counter, deque

import pytest

from runnel._core.commands import action_of
from runnel._core.journal import Journal
from runnel.errors import RunnelError
from runnel.v1 import runnel_pb2 as pb
from tests.support.server_process import RUNNEL

CHUNKS = 40
INVALID, HALTED = "3", "9"


def code_of(error):
    return str(error.code.value[0]) if error else "0"


class PythonJournal:
    """Takes each step as a verb, a number and a word. journal_driver.cc is its counterpart."""

    def __init__(self):
        self.steps, self.lines = [], []

    def __call__(self, verb, number=0, text="-"):
        try:
            said = getattr(self, f"_{verb}")(number, text) or ""
        except RunnelError as error:
            said = f"error {code_of(error)}"
        journal = self.journal
        facts = f"{journal.unanswered}{journal.checkpoint_due:d}{journal.settled:d}"
        self.steps.append(f"{verb} {number} {text}")
        self.lines.append(f"{said}|{facts} {journal.checkpoint.decode()}")
        return said

    def _new(self, interval, _):
        self.journal = Journal(pb.Open(), interval)

    def _add(self, _, text):
        if not self.journal.halt:
            tensor = pb.Tensor(type=pb.DATA_TYPE_FLOAT32, data=text.encode())
            command = pb.Command(chunk=pb.Chunk(inputs=[tensor]))
            self.journal.add(action_of(command))
        return code_of(self.journal.halt)

    def _close(self, pad, _):
        answers = self.journal.request_close(pb.Command(close=pb.Close(pad=bool(pad))))
        return code_of(next(iter(answers), None))

    def _write(self, *_):
        if (serialised := self.journal.peek()) is None:
            return "nothing"
        self.journal.mark_sent(serialised)
        command = pb.Command.FromString(serialised)
        if command.HasField("chunk"):
            return f"run {command.chunk.sequence} {command.chunk.inputs[0].data.decode()}"
        if command.HasField("close"):
            return "pad" if command.close.pad else "close"
        return f"skip {command.skip.sequence}" if command.HasField("skip") else "save"

    def _failure(self, sequence, code):
        answers = self.journal.on_failure(pb.Failure(sequence=sequence, code=int(code)))
        return " ".join(["answers", *map(code_of, answers)])

    def _offer(self, accept, _):
        opening = self.journal.offer(accept)
        checkpoint = opening.checkpoint.decode() or "-"
        return f"{opening.resume.accept} {opening.resume.next_answer} {checkpoint}"

    def _opened(self, sequence, update):
        opened = pb.Opened(next_sequence=sequence, update=int(update))
        return "taken" if self.journal.on_opened(opened) else "declined"

    def _result(self, sequence, _):
        return "new" if self.journal.on_result(sequence) else "old"

    def _saved(self, sequence, data):
        self.journal.on_checkpoint(pb.Checkpoint(next_sequence=sequence, data=data.encode()))

    def _checkpoint(self, *_):
        self.journal.request_checkpoint()

    def _recover(self, *_):
        self.journal.halt = None

    def _withdraw(self, *_):
        self.journal.withdraw()

    def _lost(self, *_):
        self.journal.on_lost()


class ModelServer:
    """Keeps the protocol of runnel.proto for one stream, and refuses the chunk "!".

    Its state, and each result, is a capital for its weights and then all the chunks that they have
    run. A star in front of those marks a restart that no result has told of.
    """

    def __init__(self, weights, accept, next_answer, checkpoint):
        self.inbox, self.outbox = deque(), deque()
        sequence, _, self.state = (f"0:{weights}" if checkpoint == "-" else checkpoint).partition(
            ":"
        )
        self.expected = self.after_last_sent = int(sequence)
        self.restart_at = None
        updating = weights not in self.state
        if updating and int(accept) != pb.ACCEPT_UPDATE:
            self.outbox.append(("refused",))
            return
        self.outbox.append(("opened", self.expected, pb.ON_UPDATE_RESTART * updating))
        if updating:
            self.restart_at, self.state = int(next_answer), f"*{weights}"
            self._end_replay()

    def step(self):
        verb, *words = self.inbox.popleft().split()
        if verb == "save" and self.restart_at is None:
            self._save()
        if verb in ("run", "skip"):
            self._run(int(words[0]), "".join(words[1:]))
        if verb == "pad":
            self._run(self.after_last_sent, "0")
        if verb in ("pad", "close"):
            self.outbox.append(("closed",))

    def _save(self):
        self.outbox.append(("saved", self.expected, f"{self.expected}:{self.state}"))

    def _end_replay(self):
        if self.restart_at == self.expected:
            self.restart_at = None
            self._save()

    def _run(self, sequence, chunk):
        self.after_last_sent = sequence + 1
        if sequence != self.expected or chunk == "!":
            return self.outbox.append(("failure", sequence, INVALID))
        runs = chunk and self.restart_at is None
        self.outbox.append(("result", sequence, self.state + chunk if runs else None))
        if runs:
            self.state = self.state.removeprefix("*") + chunk
        self.expected += 1
        return self._end_replay()


class Simulation:
    """Each result must follow from the last, or say that it starts over."""

    def __init__(self, seed, do, seen):
        self.random, self.do, self.seen = random.Random(seed), do, seen
        do("new", seed % 5)
        self.journal = do.journal
        self.home = self.offered = self.state = None
        self.unanswered = deque()
        self.sent = 0

    def run(self):
        moves = [self.use, self.write, self.serve, self.read, self.offer, self.answer, self.lose]
        while not self.random.choices(moves, [15, 25, 25, 30, 3, 4, 2])[0]():
            pass
        assert not self.unanswered and self.journal.settled

    def use(self):
        if not self.journal.ever_opened or self.journal.closing or len(self.unanswered) >= 6:
            return
        if self.journal.halt and self.random.random() < 0.7:
            self.do("recover")
        if self.sent == CHUNKS:
            pad = self.random.random() < 0.7
            halted = bool(pad and self.journal.halt)
            assert self.do("close", int(pad)) == (HALTED if halted else "0")
            self.unanswered.extend("0" * (pad and not halted))
            return
        self.sent += 1
        chunk = self.random.choice("abcdefghij!!")
        if self.do("add", 0, chunk) == "0":
            self.unanswered.append(chunk)
        if self.random.random() < 0.1:
            self.do("checkpoint")

    def write(self):
        if (command := self.do("write")) != "nothing":
            self.home.inbox.append(command)

    def serve(self):
        if self.home and self.home.inbox:
            self.home.step()

    def read(self):
        if not (self.home and self.home.outbox):
            return False
        verb, *words = self.home.outbox.popleft()
        if verb == "saved":
            self.do(verb, *words)
        if verb == "result" and self.do(verb, words[0]) != "old":
            self.check(words[1])
        if verb == "failure":
            said, *codes = self.do(verb, *words).split()
            assert said == "answers"
            if codes:
                assert self.unanswered[0] == "!"
                assert codes == [INVALID] + [HALTED] * (len(self.unanswered) - 1)
                self.seen["halted padding"] += self.unanswered[-1] == "0"
                self.unanswered.clear()
        return verb == "closed"

    def check(self, result):
        chunk = self.unanswered.popleft()
        if self.state is None or result.startswith("*"):
            assert result.removeprefix("*")[1:] == chunk
        else:
            assert result == self.state + chunk
        self.state = result.removeprefix("*")
        self.seen["restart"] += result.startswith("*")
        self.seen["padding"] += chunk == "0"

    def offer(self):
        if self.offered is None and (self.journal.resumable or not self.journal.ever_opened):
            accept = self.random.choice([pb.ACCEPT_SAME_WEIGHTS, pb.ACCEPT_UPDATE])
            self.offered = ModelServer(self.random.choice("AB"), *self.do("offer", accept).split())

    def answer(self):
        if self.offered is None:
            return
        server, self.offered = self.offered, None
        verb, *words = server.outbox.popleft()
        if verb == "refused":
            self.do("withdraw")
            return
        outcome = self.do(verb, *words)
        self.seen[f"{outcome} while served"] += self.home is not None
        if outcome == "taken":
            self.home = server

    def lose(self):
        if self.home and self.journal.resumable:
            self.home = None
            self.do("lost")


@pytest.fixture(scope="module")
def traced():
    journal, seen = PythonJournal(), Counter()
    for seed in range(300):
        Simulation(seed, journal, seen).run()
    journal("new", 4)
    journal("offer")
    journal("opened", 0, 0)
    for chunk in "ab":
        journal("add", 0, chunk)
    # What only a server that is broken, or short of memory in a replay, sends.
    assert journal("result", 1) == "error 15"
    assert [journal("result", sequence) for sequence in range(3)] == ["new", "new", "error 15"]
    assert journal("failure", 0, INVALID) == "error 15"
    assert journal("failure", 0, 8) == "error 8"
    return journal, seen


def test_each_chunk_is_answered_once_whatever_happens_to_servers(traced):
    _, seen = traced
    assert len(seen) == 5 and min(seen.values()) > 10, seen


def test_the_cpp_journal_does_the_same_at_every_step(traced):
    journal, _ = traced
    trace = "\n".join(journal.steps)
    printed = subprocess.check_output(RUNNEL.parent / "journal_driver", input=trace, text=True)
    for at, (cpp, python) in enumerate(zip(printed.splitlines(), journal.lines, strict=True)):
        assert cpp == python, journal.steps[max(at - 20, 0) : at + 1]
