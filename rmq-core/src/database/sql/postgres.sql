create table if not exists rmq_outbox (
    id bigint generated always as identity primary key,
    exchange text not null,
    routing_key text not null,
    routing bigint not null,
    properties bytea not null,
    body bytea not null,
    created bigint not null,
    delay bigint not null,
    held bigint not null default 0,
    error text
);
create index if not exists rmq_outbox_next on rmq_outbox (held, id);
create table if not exists rmq_inbox (
    queue text collate "C" not null,
    id text collate "C" not null,
    expires bigint not null,
    primary key (queue, id)
);
create index if not exists rmq_inbox_expires on rmq_inbox (expires);
insert into rmq_inbox values ('', 'format', 1), ('', 'relay', 0), ('', 'cleaner', 0) on conflict do nothing;
