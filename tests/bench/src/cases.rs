//! What is measured, and what it is compared with.

use crate::run::{Command, Engine, Feature, Handler, Run, Shape, Spring, Transactional, Work};

/// Contenders that take turns. Ratios are to the first.
pub struct Case {
    pub title: String,
    pub runs: Vec<Run>,
}

impl Case {
    /// Calls that sleep are alike from round to round.
    pub fn needs_one_round(&self) -> bool {
        let sleeps = |run: &Run| {
            matches!(
                run.work,
                Work::Listener {
                    handler: Handler::Sleep(_) | Handler::StickOneKey,
                    ..
                }
            )
        };
        self.runs.iter().all(sleeps)
    }
}

fn case(title: &str, count: usize, size: usize, contenders: &[(&str, Work)]) -> Case {
    let (quorum, on_rmq_broker) = (title.contains("quorum"), title.contains("rmq-broker"));
    let packed = |name: &str| name.ends_with("packed");
    // Wide, but within 64 MB.
    let tuned = |name: &str| {
        name.ends_with("tuned")
            .then(|| ("prefetch".into(), (64_000_000 / size).min(4000).to_string()))
    };
    let run = |(name, work): &(&str, Work)| Run {
        name: (*name).into(),
        work: *work,
        count: if packed(name) { 10 * count } else { count },
        size,
        quorum,
        on_rmq_broker,
        url: String::new(),
        database_url: String::new(),
        feature: if packed(name) {
            Feature::Packed
        } else {
            Feature::None
        },
        options: tuned(name).into_iter().collect(),
        round_trip: None,
        after_crash: false,
        small_first: 0,
    };
    Case {
        title: title.into(),
        runs: contenders.iter().map(run).collect(),
    }
}

pub fn all() -> Vec<Case> {
    use Work::*;
    let listener = |concurrency, handler| Listener {
        concurrency,
        handler,
    };
    let consumers = [
        ("lapin, tuned", LapinConsume { ack_every: 512 }),
        ("#[listener], concurrency 1", listener(1, Handler::Note)),
        ("#[listener], concurrency 16", listener(16, Handler::Note)),
        ("amqprs, tuned", Amqprs { ack_every: 512 }),
        (
            "lapin, prefetch 250, an ack each",
            LapinConsume { ack_every: 1 },
        ),
        (
            "RustStream, prefetch 250, 16 workers",
            RustStream { workers: 16 },
        ),
        ("#[listener], packed", listener(1, Handler::Note)),
    ];
    let on_own_broker = [
        consumers[3],
        consumers[1],
        consumers[2],
        (
            "amqprs, prefetch 250, an ack per 64",
            Amqprs { ack_every: 64 },
        ),
        consumers[0],
    ];
    let publishers = |at_once| {
        [
            (
                "lapin",
                LapinPublish {
                    at_once,
                    like_rmq: false,
                },
            ),
            ("convert_and_send", Send { at_once }),
            ("convert_and_send_all", SendAll),
            (
                "lapin, mandatory, with id and time",
                LapinPublish {
                    at_once,
                    like_rmq: true,
                },
            ),
            ("convert_and_send, packed", Send { at_once }),
            ("convert_and_send_all, packed", SendAll),
        ]
    };
    let failures = [
        ("no failures", listener(1, Handler::Note)),
        ("the good nine tenths", listener(1, Handler::FailATenth)),
    ];
    let requesters = [
        ("lapin, confirms", LapinRequest { confirms: true }),
        ("convert_send_and_receive", Request),
        ("lapin, no confirms", LapinRequest { confirms: false }),
    ];
    let mut cases = vec![
        case("consume", 100_000, 250, &consumers),
        case("consume from rmq-broker", 500_000, 250, &on_own_broker),
        case("publish, 1,000 at once", 100_000, 250, &publishers(1000)),
        case(
            "publish to rmq-broker, 1,000 at once",
            500_000,
            250,
            &publishers(1000)[..3],
        ),
        case(
            "latency of one send at a time",
            3000,
            250,
            &publishers(1)[..2],
        ),
        case("latency of request and reply", 5000, 250, &requesters),
        case(
            "latency from send to handler, 1,000 a second",
            3000,
            250,
            &[("lapin", LapinSendToHandler), ("rmq", SendToHandler)],
        ),
        case(
            "failures: one message in ten, once",
            100_000,
            250,
            &failures,
        ),
        case(
            "idle",
            0,
            0,
            &[
                ("1 listener", Idle { listeners: 1 }),
                ("100 listeners", Idle { listeners: 100 }),
            ],
        ),
        case("4 KB, consumed", 30_000, 4096, &consumers[..2]),
        case(
            "4 KB, published 1,000 at once",
            30_000,
            4096,
            &publishers(1000)[..3],
        ),
        case("1 MB, consumed", 500, 1_000_000, &consumers[..2]),
        case(
            "1 MB, published 32 at once",
            500,
            1_000_000,
            &publishers(32)[..3],
        ),
        case("quorum queue, consumed", 50_000, 250, &consumers[..2]),
        case(
            "quorum queue, published 1,000 at once",
            50_000,
            250,
            &publishers(1000)[..3],
        ),
        case(
            "test kit: start, four attempts, stop, in a debug build",
            0,
            0,
            &[("TestApp", TestKit)],
        ),
    ];

    let mut scaling = case("scaling of a handler that sleeps 1 ms", 0, 250, &[]);
    for concurrency in [1, 4, 16, 64] {
        let contender = (
            &*format!("concurrency {concurrency}"),
            listener(concurrency, Handler::Sleep(1)),
        );
        scaling
            .runs
            .extend(case("", 500 * usize::from(concurrency), 250, &[contender]).runs);
    }
    cases.push(scaling);
    cases.extend(
        windows()
            .chain(bad_days())
            .chain(features())
            .chain(databases())
            .chain(spring()),
    );
    for size in [16, 250] {
        let brokers = [
            ("RabbitMQ", Load(Shape::EndToEnd)),
            ("rmq-broker", Load(Shape::EndToEnd)),
        ];
        let mut both = case(
            &format!("rmq-broker end to end, {size} B"),
            300_000,
            size,
            &brokers,
        );
        both.runs[0].on_rmq_broker = false;
        cases.push(both);
    }
    let depths = [
        ("100,000 queued", Load(Shape::FillThenDrain)),
        ("1,000,000 queued", Load(Shape::FillThenDrain)),
    ];
    let mut depth = case("rmq-broker, filled and then drained", 100_000, 250, &depths);
    depth.runs[1].count = 1_000_000;
    let topics = [
        ("1,000 bindings", Load(Shape::Topics(1000))),
        ("10,000 bindings", Load(Shape::Topics(10_000))),
    ];
    cases.extend([depth, case("rmq-broker, by topic", 500_000, 250, &topics)]);
    cases
}

fn listening(name: &str, count: usize, size: usize, concurrency: u16, handler: Handler) -> Run {
    let work = Work::Listener {
        concurrency,
        handler,
    };
    case("", count, size, &[(name, work)]).runs.remove(0)
}

/// The automatic prefetch against fixed ones. Each run lasts about three seconds.
fn windows() -> impl Iterator<Item = Case> {
    let handlers = [
        (0, 1, 130_000, [1000, 4000]),
        (1, 1, 1300, [16, 250]),
        (1, 16, 20_000, [250, 1000]),
        (100, 1, 25, [2, 250]),
        (100, 16, 400, [32, 250]),
    ];
    let with_round_trips = handlers
        .into_iter()
        .flat_map(|h| [0, 2, 20].map(|rtt| (h, rtt)));
    with_round_trips.map(|((millis, concurrency, count, fixed), round_trip)| {
        let handler = if millis == 0 {
            Handler::Note
        } else {
            Handler::Sleep(millis)
        };
        let prefetches = fixed
            .map(|n| n.to_string())
            .into_iter()
            .chain(["auto".into()]);
        let run = |prefetch: String| Run {
            round_trip: Some(round_trip),
            ..listening(&prefetch, count, 250, concurrency, handler).with("prefetch", &prefetch)
        };
        Case {
            title: format!("prefetch for {concurrency} × {millis} ms, {round_trip} ms away"),
            runs: prefetches.map(run).collect(),
        }
    })
}

fn bad_days() -> impl Iterator<Item = Case> {
    let quick = |name, count, size| listening(name, count, size, 1, Handler::Note);
    let crashed = Run {
        after_crash: true,
        ..quick("after kill -9 of RabbitMQ", 100_000, 250)
    };
    let by_key = |name, handler| {
        (listening(name, 30_000, 250, 64, handler).with("ordered-by", "/customer"))
            .with("on-exhausted", "hold")
            .with("retry", "1s")
    };
    let order = vec![
        by_key("ordered_by, concurrency 64", Handler::Sleep(10)),
        by_key("the same, one key stuck", Handler::StickOneKey),
        listening("ordered", 300, 250, 1, Handler::Sleep(10)).with("ordered", true),
    ];
    let cases = [
        (
            "backlog of 100,000",
            vec![quick("as usual", 100_000, 250), crashed],
        ),
        (
            "memory for 250 bodies of 10 MB",
            vec![
                quick("alone", 250, 10_000_000),
                Run {
                    small_first: 20_000,
                    ..quick("after 20,000 small ones", 20_250, 10_000_000)
                },
            ],
        ),
        ("order, with a handler of 10 ms", order),
    ];
    (cases.into_iter()).map(|(title, runs)| Case {
        title: title.into(),
        runs,
    })
}

/// Each feature beside the same work without it.
fn features() -> impl Iterator<Item = Case> {
    use Feature::*;
    let shared = [
        ("defaults", None),
        ("TLS", Tls),
        ("ten headers", TenHeaders),
        ("an interceptor", Interceptor),
        ("a propagated header", Propagated),
        ("MessagePack", MessagePack),
        ("metrics and traces", MetricsAndTraces),
        ("gzip", Gzip),
    ];
    [(250, 50_000), (4096, 20_000)]
        .into_iter()
        .flat_map(move |(size, count)| {
            let one = |name: &str, work| case("", count, size, &[(name, work)]).runs.remove(0);
            let listen = |name, handler| listening(name, count, size, 1, handler);
            let listeners =
                shared.map(|(name, feature)| listen(name, Handler::Note).using(feature));
            let handlers = [
                listen("batches of 100", Handler::Batch),
                listen("manual acks", Handler::ManualAck),
            ];
            let send = |(name, feature)| one(name, Work::Send { at_once: 1000 }).using(feature);
            let commands = [
                ("rmq send", Command::Send),
                ("rmq dead export", Command::Export),
                ("rmq dead replay", Command::Replay),
            ];
            let senders = shared.into_iter().chain([("a delay", Delay)]).map(send);
            [
                Case {
                    title: format!("features of a listener, {size} B"),
                    runs: listeners.into_iter().chain(handlers).collect(),
                },
                Case {
                    title: format!("features of sending, {size} B"),
                    runs: (senders.chain(commands.map(|(name, c)| one(name, Work::Command(c)))))
                        .collect(),
                },
            ]
        })
}

fn spring() -> [Case; 4] {
    let listener = Work::Listener {
        concurrency: 1,
        handler: Handler::Note,
    };
    let consumers = [
        ("@RabbitListener", Work::Spring(Spring::Consume)),
        ("@RabbitListener, tuned", Work::Spring(Spring::Consume)),
        ("#[listener]", listener),
    ];
    let against = |title, count, theirs, ours| {
        case(
            title,
            count,
            250,
            &[("Spring Boot", Work::Spring(theirs)), ("rmq", ours)],
        )
    };
    [
        case("beside Spring Boot: consume", 100_000, 250, &consumers),
        against(
            "beside Spring Boot: publish, 1,000 at once",
            100_000,
            Spring::Send,
            Work::Send { at_once: 1000 },
        ),
        against(
            "beside Spring Boot: request and reply",
            5000,
            Spring::Request,
            Work::Request,
        ),
        against(
            "beside Spring Boot: start",
            1,
            Spring::FirstMessage,
            Work::FirstMessage,
        ),
    ]
}

fn databases() -> impl Iterator<Item = Case> {
    use Transactional::*;
    let engines = [
        ("PostgreSQL", Engine::Postgres),
        ("MySQL", Engine::MySql),
        ("SQLite", Engine::Sqlite),
    ];
    let on_each = |what| engines.map(|(name, engine)| (name, Work::Database(engine, what)));
    let direct = [("convert_and_send_all", Work::SendAll)];
    let mut backlog = case(
        "outbox: a backlog of 100,000",
        100_000,
        250,
        &[&direct[..], &on_each(Relay)].concat(),
    );
    let longer = [
        ("convert_and_send_all, 1,000,000", Work::SendAll),
        (
            "PostgreSQL, 1,000,000",
            Work::Database(Engine::Postgres, Relay),
        ),
    ];
    backlog.runs.extend(case("", 1_000_000, 250, &longer).runs);
    let direct = [("a direct send", Work::Database(Engine::Sqlite, DirectSend))];
    let title = "outbox: from commit to handler, 500 a second";
    let latency = case(title, 2000, 250, &[&direct[..], &on_each(Commit)].concat());
    let inbox = |(name, engine)| {
        let contenders = [
            ("by hand", Work::Database(engine, ByHand)),
            ("Tx", Work::Database(engine, Inbox)),
        ];
        case(
            &format!("inbox on {name}, concurrency 8"),
            8000,
            250,
            &contenders,
        )
    };
    [backlog, latency].into_iter().chain(engines.map(inbox))
}
