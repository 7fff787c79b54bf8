//! Compares our reading of seeded configurations with Spring Boot's own.

mod trees;

use std::collections::BTreeMap;
use std::fs;

use super::*;
use crate::support::judge::{Judge, seeds};
use trees::Tree;

/// The fields that `Reading.java` prints.
fn reading(config: &Config) -> Result<Vec<String>, ConfigError> {
    let (settings, null) = (config.settings(), || "null".to_owned());
    let Target::Remote(all) = &settings.target else {
        unreachable!()
    };
    let option = |name| config.listeners().for_all(name).map(|option| option.value);
    let list = |items: Vec<String>| format!("[{}]", items.join(", "));
    let waits = option("retry").map(|text| {
        let (waits, count, repeats) = options::waits(&text).unwrap();
        let all = waits[..count]
            .iter()
            .chain((0..repeats).map(|_| &waits[count - 1]));
        list(all.map(|wait| wait.as_millis().to_string()).collect())
    });
    let routes: BTreeMap<String, String> = config.get("app.routes")?;
    let routes = Vec::from_iter(routes.iter().map(|(key, value)| format!("{key}={value}")));
    Ok(vec![
        list(
            all.iter()
                .map(|one| format!("{}:{}", one.host, one.port))
                .collect(),
        ),
        all[0].tls.to_string(),
        all[0].username.clone(),
        all[0].password.expose().into(),
        all[0].vhost.clone(),
        settings.heartbeat.as_secs().to_string(),
        settings.connect_timeout.as_millis().to_string(),
        option("prefetch").unwrap_or_else(null),
        option("concurrency").unwrap_or_else(null),
        option("auto-start")
            .is_none_or(|text| figment::value::Value::from(text).to_bool_lossy().unwrap())
            .to_string(),
        settings.name.clone().unwrap_or_else(null),
        config
            .get::<Option<String>>("app.max-size")?
            .unwrap_or_else(null),
        list(config.get::<Option<_>>("app.regions")?.unwrap_or_default()),
        format!("{{{}}}", routes.join(", ")),
        waits.unwrap_or_else(null),
    ])
}

/// Which of the differences in docs/spring.md this is, if it is one.
fn listed(config: &Config, ours: &[String], theirs: &[&str]) -> Option<&'static str> {
    let (last, waits) = (ours.len() - 1, |list: &str| {
        serde_json::from_str::<Vec<u64>>(list).ok()
    });
    let (our_waits, their_waits) = (waits(&ours[last])?, waits(theirs[last])?);
    let is_close = our_waits
        .iter()
        .zip(&their_waits)
        .all(|(a, b)| a.abs_diff(*b) * 200 <= *b);
    let count = config
        .root()
        .at("spring.rabbitmq.listener.simple.retry.max-retries");
    match (our_waits.len(), their_waits.len()) {
        _ if ours[..last] != theirs[..last] || !is_close => None,
        (ours, theirs) if ours == theirs => Some("waits are rounded"),
        (2, 3) if !count.is_set() => Some("Boot 3's number of attempts"),
        _ => None,
    }
}

#[test]
#[ignore = "needs Spring Boot"]
fn configurations_read_as_they_do_in_spring_boot() {
    for boot in [3, 4] {
        let mut setup = setup();
        let mut judge = Judge::start(boot, "config", setup.dir.path());
        let (mut differences, mut counts) = (Vec::new(), BTreeMap::<_, u32>::new());
        for seed in seeds(300) {
            for old in setup
                .dir
                .path()
                .read_dir()
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                fs::remove_file(&old)
                    .or_else(|_| fs::remove_dir_all(&old))
                    .unwrap();
            }
            let Tree {
                files, variables, ..
            } = Tree::new(seed, boot);
            setup = files
                .iter()
                .fold(setup, |setup, (name, text)| setup.file(name, text));
            setup.sources.env = variables.clone().into_iter().collect();
            let theirs = judge.ask(&Vec::from_iter(
                variables
                    .iter()
                    .map(|(name, value)| format!("{name}={value}")),
            ));
            let config = setup.try_load();
            let ours = config.clone().and_then(|config| reading(&config));
            let outcome = match (
                &ours,
                theirs.as_ref().map(|line| Vec::from_iter(line.split('\t'))),
            ) {
                (Ok(ours), Ok(theirs)) if *ours == theirs => Some("the same"),
                (Ok(ours), Ok(theirs)) => listed(&config.unwrap(), ours, &theirs),
                (Err(_), Err(_)) => Some("refused by both"),
                (Err(why), _) if why.to_string().contains("does not allow") => {
                    Some("a profile chooses profiles")
                }
                _ => None,
            };
            *counts.entry(outcome.unwrap_or("different")).or_default() += 1;
            if outcome.is_none() {
                let ours = ours.map(|fields| fields.join("\t"));
                differences.push(format!(
                    "seed {seed}\n  rmq    {ours:?}\n  Spring {theirs:?}"
                ));
                if seeds(300).count() == 1 {
                    files
                        .iter()
                        .for_each(|(name, text)| println!("== {name}\n{text}"));
                    println!("{variables:#?}");
                }
            }
        }
        println!("Spring Boot {boot}: {counts:?}");
        differences.truncate(12);
        assert!(differences.is_empty(), "{}", differences.join("\n"));
        assert!(
            counts
                .get("the same")
                .is_some_and(|same| *same as usize * 2 > seeds(300).count())
        );
    }
}
