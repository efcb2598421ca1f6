"""What the drill does to the processes. Each is `fault(cluster, chance)`, and returns once it has struck."""

import redis


def kill_a_writer(cluster, chance):
    name = chance.choice(list(cluster.writers))
    _at_work(cluster, name)
    _kill_and_replace(cluster, cluster.writers[name])


def kill_a_server(cluster, chance):
    _at_work(cluster, list(cluster.writers)[-1])
    _kill_and_replace(cluster, chance.choice(cluster.servers))


def kill_a_worker(cluster, chance):
    cluster.wait(lambda: cluster.log.status().running, "a job to run")
    _kill_and_replace(cluster, chance.choice(cluster.workers))


def crash_postgres(cluster, chance):
    _at_work(cluster, chance.choice(list(cluster.writers)))
    cluster.crash_postgres()


def stop_the_broker(cluster, chance):
    """It stays down until a fold has been done without it, and comes back empty."""
    cluster.broker.kill()
    calls = len(cluster.model.requests)
    cluster.wait(lambda: len(cluster.model.requests) > calls + 1, "a fold without the broker")
    cluster.broker.start()
    cluster.wait(cluster.broker.ready, "the broker")


def empty_the_broker(cluster, chance):
    with redis.Redis.from_url(cluster.broker_url) as client:
        client.flushall()


def hang_the_summariser(cluster, chance):
    cluster.wait(cluster.model.hold().reached.is_set, "a call to the summariser")


def answer_with_rubbish(cluster, chance):
    model = cluster.model
    model.reply("")
    model.reply("The customer wan", "length")
    model.reply("\0\x1b[2J" + "lorem \N{PILE OF POO} " * 5000)
    model.raw({"choices": "none"})
    model.fail(500)
    model.fail(429, retry_after=1)
    calls = len(model.requests)
    cluster.wait(lambda: len(model.requests) >= calls + 6, "the summariser's answers to be taken")


def _kill_and_replace(cluster, process):
    process.kill()
    process.start()
    cluster.wait(process.ready, f"{process.log.stem} to start again")


def _at_work(cluster, writer):
    ledger = cluster.ledgers[writer]
    lines = len(ledger.follow())
    cluster.wait(lambda: len(ledger.follow()) > lines + 5, f"{writer} to write")


ALL = (
    kill_a_writer,
    kill_a_writer,
    kill_a_server,
    kill_a_worker,
    crash_postgres,
    stop_the_broker,
    empty_the_broker,
    hang_the_summariser,
    answer_with_rubbish,
)
