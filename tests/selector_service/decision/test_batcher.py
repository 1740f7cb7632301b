import asyncio
import dataclasses
import threading
import time

import pytest

from selector_service.decision.agents import agent_engine, load_agent
from selector_service.decision.batcher import Batcher
from selector_service.decision.question import NoTimeError, Question
from tests.support.checkpoints import small_checkpoint

QUESTIONS = [Question(f"request {n}", "Which?", tuple(f"tool {n} {m}" for m in range(2 + n % 3))) for n in range(6)]


class GatedModel:
    """A real checkpoint behind a batcher. It records the size of each pass, and can be held up, slowed or broken."""

    def __init__(self, engine):
        self.real = engine
        self.engine = dataclasses.replace(engine, run=self._run)
        self.batcher = Batcher(max_waiting=5)
        self.entered, self.gate = threading.Event(), threading.Event()
        self.gate.set()
        self.passes, self.delay, self.error = [], 0, None
        self.measure()

    def _run(self, inputs):
        self.passes.append(len(inputs[0]))
        self.entered.set()
        assert self.gate.wait(30)
        time.sleep(self.delay)
        if self.error:
            raise self.error
        return self.real.run(inputs)

    def measure(self, delay=0):
        self.delay = delay
        self.batcher.measure(self.engine, self.engine.codec.encode(QUESTIONS[0]))
        self.passes, self.delay = [], 0

    async def ask(self, question, seconds=None):
        deadline = None if seconds is None else time.monotonic() + seconds
        return await self.batcher.answer(self.engine, self.engine.codec.encode(question), deadline)

    async def hold(self, *waiting):
        """Occupy the model with the first question and queue `waiting` behind it."""
        self.gate.clear()
        self.entered.clear()
        running = asyncio.create_task(self.ask(QUESTIONS[0]))
        assert await asyncio.to_thread(self.entered.wait, 30)
        tasks = [asyncio.create_task(self.ask(question)) for question in waiting]
        await asyncio.sleep(0)
        return [running, *tasks]


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return agent_engine(load_agent(small_checkpoint(tmp_path_factory.mktemp("checkpoint")), "cpu"))


@pytest.fixture
def model(engine):
    model = GatedModel(engine)
    yield model
    model.gate.set()
    model.batcher.close()


async def test_what_waits_is_one_batch_and_each_caller_gets_its_own_answer(model):
    tasks = await model.hold(*QUESTIONS[1:])
    assert model.batcher.depth == 5
    model.gate.set()
    for answer, question in zip(await asyncio.gather(*tasks), QUESTIONS, strict=True):
        assert answer == pytest.approx(model.real.answer_all([question])[0], abs=1e-5)
    assert model.passes == [1, 5]
    assert model.batcher.depth == 0


async def test_a_much_longer_question_gets_a_pass_of_its_own(model):
    tasks = await model.hold(QUESTIONS[1], Question("long " * 100, "Which?", ("a", "b")), QUESTIONS[2])
    model.gate.set()
    await asyncio.gather(*tasks)
    assert model.passes == [1, 2, 1]


async def test_a_caller_who_left_costs_nothing(model):
    running, leaving, staying = await model.hold(*QUESTIONS[1:3])
    leaving.cancel()
    await asyncio.wait([leaving])
    assert model.batcher.depth == 1
    model.gate.set()
    await asyncio.gather(running, staying)
    assert model.passes == [1, 1]


async def test_a_full_queue_refuses_at_once(model):
    tasks = await model.hold(*QUESTIONS[1:])
    with pytest.raises(NoTimeError) as refusal:
        await model.ask(QUESTIONS[0])
    assert refusal.value.reason == "queue_full"
    model.gate.set()
    await asyncio.gather(*tasks)


async def test_a_deadline_that_the_measured_cost_rules_out_never_reaches_the_model(model):
    model.measure(delay=0.2)
    with pytest.raises(NoTimeError) as refusal:
        await model.ask(QUESTIONS[0], seconds=0.1)
    assert refusal.value.reason == "deadline"
    assert model.passes == []


async def test_the_questions_ahead_count_against_a_deadline(model):
    model.measure(delay=0.2)
    tasks = await model.hold(*QUESTIONS[1:5])
    late = asyncio.create_task(model.ask(QUESTIONS[5], seconds=0.9))
    await asyncio.sleep(0)
    assert isinstance(late.exception(), NoTimeError)
    model.gate.set()
    await asyncio.gather(*tasks)


async def test_a_caller_is_let_go_at_its_deadline_when_the_model_stalls(model):
    (running,) = await model.hold()
    with pytest.raises(NoTimeError):
        await model.ask(QUESTIONS[1], seconds=0.3)
    assert model.batcher.depth == 0
    model.gate.set()
    await running


async def test_one_stall_does_not_keep_the_model_idle_for_ever(model):
    model.measure(delay=0.4)
    outcomes = await asyncio.gather(*(model.ask(QUESTIONS[0], 0.3) for _ in range(200)), return_exceptions=True)
    assert isinstance(outcomes[0], NoTimeError)
    assert model.passes


async def test_a_failed_pass_reaches_its_callers_and_the_next_one_works(model):
    model.error = MemoryError("no room")
    with pytest.raises(MemoryError):
        await model.ask(QUESTIONS[0])
    model.error = None
    assert sum(await model.ask(QUESTIONS[0])) == pytest.approx(1)
