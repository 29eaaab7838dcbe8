"""Each scenario through the REPL, print mode, ACP and the Python API: a whole process, from start to exit."""

from tests.bench._inputs import fresh_users
from tests.bench._timing import median_ms
from tests.bench.interfaces.drivers import DRIVERS
from tests.bench.interfaces.scenarios import SCENARIOS


def time_job(user, job, driver):
    saved = job.resume and job.resume.read_bytes()

    def before():
        if saved:
            job.resume.write_bytes(saved)
        job.before()
        user.model.play(job.replies)

    def check(shown):
        assert job.shows in shown, shown[-2000:]
        assert job.succeeded(), f"{job.prompt}\n{shown[-2000:]}"

    return median_ms(lambda: driver(user, job), before, check)


def measure(user, scale):
    figures = {}
    for scenario, person in fresh_users(user, SCENARIOS):
        person.declare_model(contextWindow=100_000_000)
        person.env["OMP_TOOLS_APPROVAL_MODE"] = "yolo"
        job = scenario(person, scale)
        for name, driver in DRIVERS.items():
            figures[f"{job.label}: {name}, ms"] = time_job(person, job, driver)
    return figures
