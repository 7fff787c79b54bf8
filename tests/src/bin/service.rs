//! A service for the tests that need a process to signal or kill. `QUEUE` names its queue.

use std::time::{Duration, SystemTime};

use rmq_core::prelude::*;

/// Does what the message says.
#[listener(queue = "${queue}", retry = "20ms")]
async fn obey(command: String, rabbit: RabbitTemplate, config: Config) -> HandlerResult {
    println!("began {command}");
    match command
        .split_once(' ')
        .map_or(command.as_str(), |(verb, _)| verb)
    {
        "abort" => std::process::abort(),
        "overflow" => println!("{:?}", recurse(0)),
        "allocate" => drop(std::hint::black_box(vec![1u8; 1 << 60])),
        "fail" => return Err(HandlerError::new("told to fail\n\u{1b}[2Jforged line")),
        "block" => std::thread::sleep(Duration::from_secs(3600)),
        "await" => {
            // Runs until the test puts a message in the gate queue, and then sends one itself.
            let gate: String = config.get("gate")?;
            while rabbit
                .receive_and_convert::<Message>(&gate)
                .await?
                .is_none()
            {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            rabbit.convert_and_send(&gate, "farewell").await?;
        }
        _ => {}
    }
    println!("finished {command}");
    Ok(())
}

fn recurse(depth: u64) -> Option<u64> {
    Some(std::hint::black_box(recurse(depth.checked_add(1)?))? + 1)
}

#[scheduled(fixed_rate = 200, singleton, id = "${queue}")]
async fn beat(tick: Tick) -> HandlerResult {
    println!(
        "tick {} {}",
        tick.count(),
        SystemTime::UNIX_EPOCH.elapsed()?.as_millis()
    );
    Ok(())
}

#[scheduled(cron = "* * * * * *")]
async fn chime() -> HandlerResult {
    println!("chime {}", SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), rmq_core::Error> {
    match std::env::args().nth(1).as_deref() {
        Some("singleton") => App::new().register(beat).run().await,
        Some("cron") => App::new().register(chime).run().await,
        Some("crons") => {
            let job = |id| {
                Job::new(|| async { println!("tick") })
                    .id(id)
                    .cron("*/2 * * * * *")
            };
            (0..8).map(job).fold(App::new(), App::register).run().await
        }
        Some("beside-another") => {
            let another = Listener::new(|_: String| async {}).queue("${queue}.silent");
            App::new().register(obey).register(another).run().await
        }
        Some("own-subscriber") => {
            tracing_subscriber::fmt().init();
            App::new().register(obey).run().await
        }
        Some("fail-to-start") => {
            let _app = App::new().register(obey).start().await?;
            std::process::exit(1)
        }
        _ => App::new().register(obey).run().await,
    }
}
