//! Compiles the Rust examples in the README and the manual, and runs those that can run.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    broker: "docs/broker.md",
    brokers: "docs/brokers.md",
    command_line: "docs/command-line.md",
    concepts: "docs/concepts.md",
    configuration: "docs/configuration.md",
    contract: "docs/contract.md",
    database: "docs/database.md",
    dependencies: "docs/dependencies.md",
    exploration: "docs/exploration.md",
    extending: "docs/extending.md",
    formats: "docs/formats.md",
    guarantees: "docs/guarantees.md",
    listeners: "docs/listeners.md",
    management: "docs/management.md",
    operations: "docs/operations.md",
    order: "docs/order.md",
    performance: "docs/performance.md",
    production: "docs/production.md",
    retry: "docs/retry.md",
    schedules: "docs/schedules.md",
    sending: "docs/sending.md",
    spring: "docs/spring.md",
    testing: "docs/testing.md",
    topology: "docs/topology.md",
}
