create table if not exists rmq_outbox (
    id bigint auto_increment primary key,
    exchange varbinary(255) not null,
    routing_key varbinary(255) not null,
    routing bigint not null,
    properties mediumblob not null,
    body longblob not null,
    created bigint not null,
    delay bigint not null,
    held bigint not null default 0,
    error blob,
    index rmq_outbox_next (held, id)
) engine = InnoDB;
create table if not exists rmq_inbox (
    queue varbinary(255) not null,
    id varbinary(255) not null,
    expires bigint not null,
    primary key (queue, id),
    index rmq_inbox_expires (expires)
) engine = InnoDB;
insert ignore into rmq_inbox values ('', 'format', 1), ('', 'relay', 0), ('', 'cleaner', 0);
