//! Makes a folder of configuration files, and variables, from a seed.

use std::collections::BTreeMap;

use fastrand::Rng;

const PROFILES: [&str; 5] = ["dev", "prod", "eu", "mq", "default"];
const FOLDERS: [&str; 6] = ["", "", "config/", "config/a/", "config/b/", "etc/"];
const EXTENSIONS: [&str; 4] = ["yml", "yml", "yaml", "properties"];

enum Value {
    One(String),
    List(Vec<String>),
}
use Value::*;

type Document = BTreeMap<String, Value>;

pub(super) struct Tree {
    pub(super) files: BTreeMap<String, String>,
    pub(super) variables: BTreeMap<String, String>,
    rng: Rng,
    boot: u8,
    /// Each value has a number of its own, so that a reading shows where it came from.
    count: u32,
}

impl Tree {
    pub(super) fn new(seed: u64, boot: u8) -> Self {
        let (files, variables) = Default::default();
        let mut tree = Self {
            files,
            variables,
            rng: Rng::with_seed(seed),
            boot,
            count: 1,
        };
        tree.file("application", "", true, 0);
        for _ in 0..tree.rng.u8(..6) {
            let (stem, folder) = (
                tree.pick(&["application", "application", "application", "shop"]),
                tree.pick(&FOLDERS),
            );
            tree.file_or_profiles(stem, folder, 0);
        }
        tree.environment();
        tree
    }

    fn pick<'a>(&mut self, all: &[&'a str]) -> &'a str {
        self.rng.choice(all).unwrap()
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn profiles(&mut self) -> Value {
        let names = Vec::from_iter((0..self.rng.u8(1..4)).map(|_| self.pick(&PROFILES).to_owned()));
        if self.chance(30) {
            List(names)
        } else {
            One(names.join(self.pick(&[",", ", "])))
        }
    }

    fn condition(&mut self, depth: u8) -> String {
        match self.rng.u8(..7) {
            0 => format!("!{}", self.pick(&PROFILES)),
            1 if depth < 2 => format!(
                "({} & {})",
                self.condition(depth + 1),
                self.condition(depth + 1)
            ),
            2 if depth < 2 => format!(
                "!({}|{})",
                self.condition(depth + 1),
                self.condition(depth + 1)
            ),
            3 if depth == 0 => format!("{} | {}", self.condition(1), self.condition(1)),
            4 if depth == 0 => format!("{},{}", self.condition(1), self.condition(1)),
            _ => self.pick(&PROFILES).into(),
        }
    }

    fn setting(&mut self, may_refer: bool) -> (String, Value) {
        self.count += 1;
        let n = self.count;
        let text = match self.rng.u8(..if may_refer { 12 } else { 1 }) {
            1 => format!("${{OUTER:d{n}}}"),
            2 => format!("${{vars.first-one:d{n}}}-x"),
            3 => format!("${{vars.absent:${{vars.second:d{n}}}}}"),
            4 => format!("${{outer.word:d{n}}}"),
            5 => format!("${{vars.${{vars.which:second}}:d{n}}}"),
            _ => format!("v{n}"),
        };
        let number = if may_refer && self.chance(20) {
            format!("${{NUMBER:{n}}}")
        } else {
            n.to_string()
        };
        let retries = if self.boot == 3 {
            "max-attempts"
        } else {
            "max-retries"
        };
        let (key, value) = match self.rng.u8(..27) {
            0 | 1 => ("~host".into(), text),
            2 => ("~port".into(), number),
            3 => ("~username".into(), text),
            4 => (
                "~password".into(),
                [&*text, "p@ss/w:rd", "a#b", "", "x=1,y"][self.rng.usize(..5)].into(),
            ),
            5 | 6 => ("~virtual-host".into(), format!("/{text}")),
            7 => (
                "~requested-heartbeat".into(),
                number + self.pick(&["", "s", "m"]),
            ),
            8 => (
                "~connection-timeout".into(),
                number + self.pick(&["", "ms", "s"]),
            ),
            9 => ("~listener.simple.prefetch".into(), number),
            10 => (
                format!(
                    "~listener.simple.{}",
                    self.pick(&["concurrency", "max-concurrency"])
                ),
                number,
            ),
            11 => (
                "~listener.simple.auto-startup".into(),
                self.pick(&["true", "false", "FALSE", "off", "yes"]).into(),
            ),
            12 | 13 => (
                "~listener.simple.retry.enabled".into(),
                self.pick(&["true", "true", "true", "false"]).into(),
            ),
            14 => (
                format!("~listener.simple.retry.{retries}"),
                self.rng.u8(1..9).to_string(),
            ),
            15 => (
                "~listener.simple.retry.initial-interval".into(),
                self.pick(&["500", "2s", "PT3S", "100ms"]).into(),
            ),
            16 => (
                "~listener.simple.retry.multiplier".into(),
                self.pick(&["1", "2", "1.5", "3.0"]).into(),
            ),
            17 => (
                "~listener.simple.retry.max-interval".into(),
                self.pick(&["5000", "1m", "30s"]).into(),
            ),
            18 => ("spring.application.name".into(), text),
            19 => ("app.max-size".into(), text),
            20 => {
                return (
                    "app.regions".into(),
                    List(Vec::from_iter(
                        (0..self.rng.u8(1..4)).map(|i| format!("{text}{i}")),
                    )),
                );
            }
            21 => ("app.regions".into(), format!("{text}, r{n}")),
            22 => (format!("app.routes.{}", self.pick(&["paid", "sent"])), text),
            23 | 24 => (
                format!("vars.{}", self.pick(&["first-one", "second"])),
                format!("w{n}"),
            ),
            25 => ("~ssl.enabled".into(), self.pick(&["true", "false"]).into()),
            _ => {
                let list = self.pick(&[
                    "a#:1,b#:2",
                    "amqps://u#:p#@a#:1/v#",
                    "a#:5",
                    "amqps://a#, amqps://b#:7",
                    "u#:p#@a#:3",
                ]);
                ("~addresses".into(), list.replace('#', &n.to_string()))
            }
        };
        (key.replace('~', "spring.rabbitmq."), One(value))
    }

    /// Makes files to import, and gives their locations.
    fn imports(&mut self, beside: &str, depth: u8) -> Value {
        let location = |tree: &mut Self| {
            tree.count += 1;
            let (stem, optional) = (
                format!("extra{}", tree.rng.u8(..4)),
                tree.pick(&["", "optional:"]),
            );
            match tree.rng.u8(..9) {
                0 => format!(
                    "{}gone.yml",
                    tree.pick(&["optional:", "optional:", "optional:file:", ""])
                ),
                1 => {
                    let folder = format!("mounts/m{}/", tree.count);
                    let (key, One(value)) = tree.setting(false) else {
                        return "optional:gone/".into();
                    };
                    let path = if tree.chance(50) {
                        key.replace('.', "/")
                    } else {
                        key
                    };
                    let text = value + tree.pick(&["", "\n"]);
                    tree.files.insert(folder.clone() + &path, text);
                    format!(
                        "{optional}configtree:{}",
                        tree.pick(&[&folder, "mounts/*/"])
                    )
                }
                2 => {
                    let text = format!("OUTER=e{}\n", tree.count);
                    tree.files.insert("local.env".into(), text);
                    format!("{optional}file:local.env[.properties]")
                }
                3 => "optional:file:./etc/".into(),
                4 | 5 => format!(
                    "{optional}file:./{}",
                    tree.file_or_profiles(&stem, "etc/", depth + 1)
                ),
                _ => format!(
                    "{optional}{}",
                    &tree.file_or_profiles(&stem, beside, depth + 1)[beside.len()..]
                ),
            }
        };
        let all = Vec::from_iter((0..self.rng.u8(1..3)).map(|_| location(self)));
        if self.chance(40) {
            List(all)
        } else {
            One(all.join(","))
        }
    }

    fn file_or_profiles(&mut self, stem: &str, folder: &str, depth: u8) -> String {
        let name = self.file(stem, folder, true, depth);
        for _ in 0..self.rng.u8(..3) {
            let profile = format!("{stem}-{}", self.pick(&PROFILES));
            self.file(&profile, folder, false, depth);
        }
        name
    }

    fn file(&mut self, stem: &str, folder: &str, is_main: bool, depth: u8) -> String {
        let name = format!("{folder}{stem}.{}", self.pick(&EXTENSIONS));
        let mut texts = Vec::new();
        for position in 0..self.rng.choice([1, 1, 2, 3]).unwrap() {
            let mut document =
                Document::from_iter((0..self.rng.u8(1..8)).map(|_| self.setting(true)));
            let is_conditional = position > 0 && self.chance(80);
            if is_conditional && self.chance(15) {
                let platform = self.pick(&["kubernetes", "heroku", "none"]);
                document.insert(
                    "spring.config.activate.on-cloud-platform".into(),
                    One(platform.into()),
                );
            } else if is_conditional {
                document.insert(
                    "spring.config.activate.on-profile".into(),
                    One(self.condition(0)),
                );
            }
            // Now and then where Spring refuses it.
            if is_main && !is_conditional || self.rng.u8(..) == 0 {
                for (key, percent) in [
                    ("active", 40),
                    ("include", 8),
                    ("default", 8),
                    ("group.prod", 15),
                    ("group.eu", 10),
                ] {
                    if self.chance(percent) {
                        let value = if self.chance(10) {
                            One("${STAGE:dev}".into())
                        } else {
                            self.profiles()
                        };
                        document.insert(format!("spring.profiles.{key}"), value);
                    }
                }
            }
            if depth < 3 && self.chance(20) {
                document.insert("spring.config.import".into(), self.imports(folder, depth));
            }
            texts.push(if name.ends_with("properties") {
                self.properties(document)
            } else {
                self.yaml(document)
            });
        }
        let text = texts.join(if name.ends_with("properties") {
            "#---\n"
        } else {
            "---\n"
        });
        let text = if self.chance(15) {
            text.replace('\n', "\r\n")
        } else {
            text
        };
        self.files.insert(name.clone(), text);
        name
    }

    fn spell(&mut self, key: &str) -> String {
        let (section, name) = key.rsplit_once('.').unwrap();
        match (name.split_once('-'), self.rng.u8(..6)) {
            (Some((a, b)), 0) if !b.contains('-') => {
                format!("{section}.{a}{}{}", b[..1].to_uppercase(), &b[1..])
            }
            (Some(_), 1) => format!("{section}.{}", name.replace('-', "_")),
            (Some(_), 2) => format!("{section}.{}", name.replace('-', "")),
            _ => key.into(),
        }
    }

    fn properties(&mut self, document: Document) -> String {
        let mut text = String::new();
        for (key, value) in document {
            let (key, between) = (self.spell(&key), self.pick(&["=", "=", " = ", ": "]));
            match value {
                One(value) => text += &format!("{key}{between}{value}\n"),
                List(items) => text.extend(
                    items
                        .iter()
                        .zip(0..)
                        .map(|(item, i)| format!("{key}[{i}]{between}{item}\n")),
                ),
            }
        }
        text
    }

    /// Nested down to some level, and dotted below it.
    fn yaml(&mut self, document: Document) -> String {
        let (mut text, mut open, levels) =
            (String::new(), Vec::<String>::new(), self.rng.usize(1..7));
        for (key, value) in document {
            let key = self.spell(&key);
            let mut path = Vec::from_iter(key.splitn(levels, '.').map(String::from));
            let name = path.pop().unwrap();
            let shared = open.iter().zip(&path).take_while(|(a, b)| a == b).count();
            text.extend(
                (shared..path.len())
                    .map(|level| format!("{}{}:\n", "  ".repeat(level), path[level])),
            );
            let (indent, quote) = ("  ".repeat(path.len()), self.pick(&["", "", "'", "\""]));
            let value = match value {
                One(value) if value.starts_with('!') => format!("'{value}'"),
                One(value) => format!("{quote}{value}{quote}{}", self.pick(&["", "", " # note"])),
                List(items) if self.chance(50) => {
                    String::from_iter(items.iter().map(|item| format!("\n{indent}- {item}")))
                }
                List(items) => format!("['{}']", items.join(self.pick(&["', '", "',\n'"]))),
            };
            text += &format!("{indent}{name}: {value}\n");
            open = path;
        }
        text
    }

    fn environment(&mut self) {
        for _ in 0..self.rng.u8(..4) {
            let (key, value) = self.setting(false);
            let name = key
                .replace('.', "_")
                .replace('-', self.pick(&["", "_"]))
                .to_uppercase();
            match value {
                One(value) => drop(self.variables.insert(name, value)),
                List(items) => self.variables.extend(
                    items
                        .into_iter()
                        .zip(0..)
                        .map(|(item, i)| (format!("{name}_{i}"), item)),
                ),
            }
        }
        for (name, values, percent) in [
            (
                "SPRING_PROFILES_ACTIVE",
                &["dev", "prod", "prod,eu", "mq, dev"][..],
                25,
            ),
            ("SPRING_PROFILES_INCLUDE", &["mq", "eu"], 5),
            ("SPRING_CONFIG_NAME", &["shop", "application,shop"], 8),
            (
                "SPRING_CONFIG_LOCATION",
                &[
                    "optional:etc/",
                    "file:./,optional:config/*/",
                    "optional:config/;optional:./",
                ],
                8,
            ),
            (
                "SPRING_CONFIG_ADDITIONAL_LOCATION",
                &["optional:file:./etc/", "optional:shop.yml"],
                8,
            ),
            (
                "SPRING_CONFIG_IMPORT",
                &["optional:etc/extra1.yml", "optional:configtree:mounts/*/"],
                5,
            ),
            (
                "SPRING_APPLICATION_JSON",
                &[r#"{"spring":{"rabbitmq.host":"json"},"app":{"regions":["j"]}}"#],
                5,
            ),
            ("STAGE", &["prod", "eu,mq"], 30),
            ("OUTER", &["outer"], 30),
            ("OUTER_WORD", &["word"], 30),
            ("NUMBER", &["77"], 30),
            ("KUBERNETES_SERVICE_HOST", &["h"], 40),
            ("KUBERNETES_SERVICE_PORT", &["1"], 70),
            ("DYNO", &["web"], 10),
        ] {
            if self.chance(percent) {
                let value = self.pick(values).into();
                self.variables.insert(name.into(), value);
            }
        }
    }
}
