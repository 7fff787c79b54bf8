//! Declares a topology on a broker, leaving alone whatever is already there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Binding, DELAYED_MESSAGE, Exchange, Kind, Queue, Target, Topology};
use crate::amqp::{CallError, Channel, Declaration, Link};
use crate::support::sync::lock;

/// What declaring a queue has shown of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// It is as stated, with rmq's safeguards, such as a delivery limit that is never reached.
    Guarded,
    Stated,
    /// It is as stated, and classic where its virtual host's default is not.
    Classic,
    /// It has arguments of its own. If it is not `lasting`, it may also be auto-delete.
    Found {
        lasting: bool,
    },
}

/// A declaration that cost the connection is not tried again for this long.
const DENIAL: Duration = Duration::from_mins(10);

#[derive(Debug, Default)]
pub(super) struct Learnt {
    forms: BTreeMap<String, Form>,
    /// By declaration: when it cost the connection, and why.
    denials: BTreeMap<String, (Instant, CallError)>,
}

impl Topology {
    /// `None` for a queue that has not been declared.
    pub(crate) fn form(&self, queue: &str) -> Option<Form> {
        lock(&self.learnt).forms.get(queue).copied()
    }

    /// Some declarations end the whole connection, and would end each that followed. `remedy` knows
    /// those by the broker's text.
    async fn attempt<T>(
        &self,
        action: String,
        declare: impl Future<Output = Result<T, CallError>>,
        remedy: impl Fn(&str) -> Option<&'static str>,
    ) -> Result<T, CallError> {
        let denial = lock(&self.learnt).denials.get(&action).cloned();
        if let Some((_, refusal)) = denial.filter(|(since, _)| since.elapsed() < DENIAL) {
            return Err(refusal);
        }
        let error = match explain(declare.await, || action.clone()) {
            Err(error) => error,
            declared => return declared,
        };
        let Some(remedy) = remedy(&error.to_string()) else {
            return Err(error);
        };
        let denied = |text| CallError::Refused(CallError::PRECONDITION_FAILED, text);
        let CallError::Lost(text) = error else {
            return Err(denied(format!("{error}; {remedy}")));
        };
        let refusal = denied(format!("cannot {action}: {text}; {remedy}"));
        (lock(&self.learnt).denials).insert(action, (Instant::now(), refusal.clone()));
        Err(refusal)
    }

    /// Declares exchanges, then queues, then bindings. Every name has passed its `check`.
    pub(crate) async fn declare(&self, link: &Arc<Link>) -> Result<(), CallError> {
        let mut declarer = Declarer::on(link);
        for exchange in self.exchanges.values() {
            let action = format!("declare the exchange {:?}", exchange.name);
            let remedy = |text: &str| {
                let is_plugin = matches!(exchange.kind, Some(Kind::Plugin(_)));
                (is_plugin && text.contains(" exchange type"))
                    .then_some("enable its plugin on the broker")
            };
            (self.attempt(action, declarer.exchange(exchange), remedy)).await?;
        }
        for queue in self.queues.values() {
            let declare = declarer.queue(queue, self.form(&queue.name));
            let remedy = |text: &str| {
                (!queue.durable && text.contains("transient_nonexcl_queues"))
                    .then_some("this broker denies transient queues, so take away `transient()`")
            };
            let form = (self.attempt(format!("declare the {queue}"), declare, remedy)).await?;
            if !queue.exclusive {
                lock(&self.learnt).forms.insert(queue.name.clone(), form);
            }
        }
        for binding in &self.bindings {
            let (Target::Queue(target) | Target::Exchange(target)) = &binding.target;
            explain(declarer.binding(binding).await, || {
                format!("bind {target:?} to {binding}")
            })?;
        }
        Ok(())
    }
}

/// Fails with the broker's refusal unless the queue exists; gives its ready messages.
pub(crate) async fn queue_exists(link: &Arc<Link>, name: &str) -> Result<u32, CallError> {
    Declarer::on(link).find_queue(name).await
}

/// Fails with the broker's refusal unless the exchange exists.
pub(crate) async fn exchange_exists(link: &Arc<Link>, name: &str) -> Result<(), CallError> {
    Declarer::on(link).find_exchange(name).await
}

/// Whether an exchange is of this plugin's type. Only a refused declaration tells.
pub(crate) async fn is_delayed_exchange(link: &Arc<Link>, name: &str) -> Result<bool, CallError> {
    let mut declarer = Declarer::on(link);
    declarer.find_exchange(name).await?;
    match (declarer.declare_exchange(&Exchange::topic(name), false)).await {
        Err(CallError::Refused(CallError::PRECONDITION_FAILED, text)) => {
            Ok(text.trim_end_matches('\'').ends_with(DELAYED_MESSAGE))
        }
        declared => declared.map(|()| false),
    }
}

fn explain<T>(result: Result<T, CallError>, action: impl Fn() -> String) -> Result<T, CallError> {
    let Err(CallError::Refused(code, text)) = result else {
        return result;
    };
    let remedy = match code {
        CallError::ACCESS_REFUSED => {
            ". If this account may not configure, have it created and set `declare = false`"
        }
        CallError::PRECONDITION_FAILED if text.contains("inequivalent") => {
            ". It exists in another form and was left untouched: state what it has, or use \
             another name"
        }
        _ => "",
    };
    Err(CallError::Refused(
        code,
        format!("cannot {}: {text}{remedy}", action()),
    ))
}

/// Every refusal closes the channel, so this opens another when it needs one.
struct Declarer<'a> {
    link: &'a Arc<Link>,
    channel: Option<Channel>,
}

impl Drop for Declarer<'_> {
    fn drop(&mut self) {
        self.channel
            .take()
            .into_iter()
            .for_each(Channel::into_spare);
    }
}

impl<'a> Declarer<'a> {
    fn on(link: &'a Arc<Link>) -> Self {
        let channel = None;
        Self { link, channel }
    }

    async fn call<T, F: Future<Output = Result<T, CallError>>>(
        &mut self,
        call: impl FnOnce(Channel) -> F,
    ) -> Result<T, CallError> {
        let channel = match self.channel.take() {
            Some(channel) => channel,
            None => self.link.channel().await?,
        };
        let value = call(channel.clone()).await?;
        self.channel = Some(channel);
        Ok(value)
    }

    async fn declare_exchange(&mut self, x: &Exchange, passive: bool) -> Result<(), CallError> {
        let kind = x.kind.clone().unwrap_or_default();
        let declaration = Declaration {
            name: &x.name,
            passive,
            durable: x.durable,
            arguments: x.arguments.table(),
            ..Default::default()
        };
        (self.call(|c| async move { c.declare_exchange(declaration, kind.name()).await })).await
    }

    async fn declare_queue(&mut self, queue: &Queue, passive: bool) -> Result<u32, CallError> {
        let declaration = Declaration {
            name: &queue.name,
            passive,
            durable: queue.durable,
            exclusive: queue.exclusive,
            auto_delete: queue.auto_delete,
            arguments: queue.arguments.table(),
        };
        Ok(self
            .call(|c| async move { c.declare_queue(declaration).await })
            .await?
            .0)
    }

    async fn find_exchange(&mut self, name: &str) -> Result<(), CallError> {
        self.declare_exchange(&Exchange::new(name, None), true)
            .await
    }

    async fn find_queue(&mut self, name: &str) -> Result<u32, CallError> {
        self.declare_queue(&Queue::new(name), true).await
    }

    async fn exchange(&mut self, exchange: &Exchange) -> Result<(), CallError> {
        let result = self.declare_exchange(exchange, false).await;
        // The broker's own exchanges cannot be declared, only found.
        let takes_any = exchange.kind.is_none() || exchange.name.starts_with("amq.");
        match result {
            Err(refusal @ CallError::Refused(..)) if takes_any => {
                or_refusal(self.find_exchange(&exchange.name).await, refusal)
            }
            result => result,
        }
    }

    /// The broker logs each refusal as an error, so the form that is `known` is tried first.
    async fn queue(&mut self, queue: &Queue, known: Option<Form>) -> Result<Form, CallError> {
        let guarded = queue.guarded().map(|_| Form::Guarded);
        for form in known.into_iter().chain(guarded) {
            match self.queue_as(queue, form).await {
                Err(CallError::Refused(..)) => {}
                result => return result,
            }
        }
        match self.queue_as(queue, Form::Stated).await {
            Err(refusal @ CallError::Refused(..)) if queue.states_nothing() => {
                // RabbitMQ compares `durable` and `auto_delete` before the arguments.
                let lasting = refusal.to_string().contains("inequivalent arg 'x-");
                or_refusal(self.queue_as(queue, Form::Found { lasting }).await, refusal)
            }
            Err(CallError::Refused(_, text))
                if queue.implies_classic()
                    && (text.contains("quorum") || text.contains("x-queue-type")) =>
            {
                self.queue_as(queue, Form::Classic).await
            }
            result => result,
        }
    }

    async fn queue_as(&mut self, queue: &Queue, form: Form) -> Result<Form, CallError> {
        let formed = match form {
            Form::Guarded => queue.guarded(),
            Form::Classic => Some(queue.clone().queue_type("classic")),
            Form::Stated | Form::Found { .. } => None,
        };
        match form {
            Form::Found { .. } => self.find_queue(&queue.name).await,
            _ => (self.declare_queue(formed.as_ref().unwrap_or(queue), false)).await,
        }?;
        Ok(form)
    }

    async fn binding(&mut self, binding: &Binding) -> Result<(), CallError> {
        let arguments = &binding.arguments.table();
        let target = match &binding.target {
            Target::Queue(name) => (name.as_str(), true),
            Target::Exchange(name) => (name.as_str(), false),
        };
        for key in binding.keys() {
            (self.call(|c| async move { c.bind(target, &binding.source, key, arguments).await }))
                .await?;
        }
        Ok(())
    }
}

/// If the thing was not found either, the first refusal is the one that says why.
fn or_refusal<T>(found: Result<T, CallError>, refusal: CallError) -> Result<T, CallError> {
    found.map_err(|error| {
        if matches!(error, CallError::Lost(_)) {
            error
        } else {
            refusal
        }
    })
}
