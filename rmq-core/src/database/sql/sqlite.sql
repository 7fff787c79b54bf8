create table if not exists rmq_outbox (
    id integer primary key autoincrement,
    exchange text not null,
    routing_key text not null,
    routing integer not null,
    properties blob not null,
    body blob not null,
    created integer not null,
    delay integer not null,
    held integer not null default 0,
    error text
);
create index if not exists rmq_outbox_next on rmq_outbox (held, id);
create table if not exists rmq_inbox (
    queue text not null,
    id text not null,
    expires integer not null,
    primary key (queue, id)
) without rowid;
create index if not exists rmq_inbox_expires on rmq_inbox (expires);
insert into rmq_inbox values ('', 'format', 1), ('', 'relay', 0), ('', 'cleaner', 0) on conflict do nothing;
