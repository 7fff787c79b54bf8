package judge;

import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.Date;
import java.util.Objects;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.annotation.RabbitHandler;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;
import org.springframework.amqp.rabbit.config.ContainerCustomizer;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.retry.RepublishMessageRecoverer;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.amqp.support.postprocessor.DeflaterPostProcessor;
import org.springframework.amqp.support.postprocessor.GUnzipPostProcessor;
import org.springframework.amqp.support.postprocessor.GZipPostProcessor;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.messaging.handler.annotation.SendTo;
import org.springframework.scheduling.concurrent.SimpleAsyncTaskScheduler;

record Order(int id, String note, double price, BigDecimal total, LocalDate day, LocalDateTime local, Instant instant, Date date) {
    static Order numbered(int id) {
        Instant instant = Instant.parse("2024-03-05T10:15:00.123Z");
        LocalDateTime local = LocalDateTime.of(2024, 3, 5, 10, 15);
        return new Order(id, "주문", 0.1 + 0.2, new BigDecimal("19.5"), local.toLocalDate(), local, instant, Date.from(instant));
    }

    /** Its id, and the whole of it unless it is as it should be. */
    String describe() {
        return equals(numbered(id)) ? Integer.toString(id) : "changed: " + this;
    }
}

record Refund(int id) {}

/** A service that listens on queues whose names begin with the property t, and sends when told to. */
@Configuration(proxyBeanMethods = false)
@EnableAutoConfiguration
class Wire {
    @Autowired ConnectionFactory connections;
    private volatile boolean isMended;

    static Wire start(String[] arguments) {
        return SpringApplication.run(Wire.class, arguments).getBean(Wire.class);
    }

    static void saw(String what) {
        System.out.println("saw " + what + ".");
    }

    @Bean
    static MessageConverter json() {
        return Versioned.json("UTF-8");
    }

    @Bean
    static ContainerCustomizer<SimpleMessageListenerContainer> gunzip() {
        return container -> container.setAfterReceivePostProcessors(new GUnzipPostProcessor());
    }

    @Bean
    static Declarables queues(@Value("${t}") String t) {
        return new Declarables(
            new Queue(t + ".orders"), new Queue(t + ".typed"), new Queue(t + ".double"), new Queue(t + ".greet"),
            new Queue(t + ".relay"), new Queue(t + ".failing"), new Queue(t + ".errors"), new Queue(t + ".rejected"),
            QueueBuilder.durable(t + ".strict").deadLetterExchange("").deadLetterRoutingKey(t + ".rejected").build(),
            QueueBuilder.durable(t + ".shared").maxPriority(9).ttl(600_000).build(),
            QueueBuilder.durable(t + ".springs-quorum").quorum().build(),
            QueueBuilder.durable(t + ".our-quorum").quorum().deliveryLimit(Integer.MAX_VALUE).build());
    }

    @Bean
    static SimpleRabbitListenerContainerFactory plain(ConnectionFactory connections) {
        var factory = new SimpleRabbitListenerContainerFactory();
        factory.setConnectionFactory(connections);
        return factory;
    }

    @Bean
    static SimpleRabbitListenerContainerFactory parking(RabbitTemplate template, @Value("${t}") String t) {
        var factory = plain(template.getConnectionFactory());
        factory.setMessageConverter(json());
        factory.setAdviceChain(Versioned.recoverAtOnce(new RepublishMessageRecoverer(template, "", t + ".errors")));
        return factory;
    }

    @RabbitListener(queues = {"${t}.orders", "${t}.strict", "${t}.shared", "${t}.springs-quorum", "${t}.our-quorum"})
    void orders(Order order, Message message) {
        saw("order " + order.describe() + " at priority " + Objects.requireNonNullElse(message.getMessageProperties().getPriority(), 0));
    }

    @RabbitListener(queues = "${t}.double")
    Order twice(Order order) {
        return order.equals(Order.numbered(order.id())) ? Order.numbered(2 * order.id()) : order;
    }

    @RabbitListener(queues = "${t}.greet", containerFactory = "plain")
    String greet(String name) {
        return "hello, " + name;
    }

    @RabbitListener(queues = "${t}.relay")
    @SendTo("${t}.ours")
    Order relay(Order order) {
        return order;
    }

    @RabbitListener(queues = "${t}.failing", containerFactory = "parking")
    void failing(Order order) {
        if (!isMended) {
            throw new IllegalStateException("order " + order.id() + " is out of stock");
        }
        saw("mended " + order.describe());
    }

    @Bean
    static Typed typed() {
        return new Typed();
    }

    @RabbitListener(queues = "${t}.typed")
    static class Typed {
        @RabbitHandler
        void order(Order order) {
            saw("typed order " + order.describe());
        }

        @RabbitHandler
        void refund(Refund refund) {
            saw("typed refund " + refund.id());
        }
    }

    /** The fields are what to do, a queue, an id or a text, and a charset. */
    String obey(String[] fields) {
        String queue = fields[1];
        boolean isBatch = fields[0].contains("batch");
        var batching = new SimpleBatchingStrategy(3, 1 << 20, 60_000);
        var template = isBatch
            ? new BatchingRabbitTemplate(connections, batching, new SimpleAsyncTaskScheduler())
            : new RabbitTemplate(connections);
        var simple = new SimpleMessageConverter();
        simple.setDefaultCharset(fields[3]);
        template.setMessageConverter(fields[0].startsWith("plain") ? simple : Versioned.json(fields[3]));
        template.setReplyTimeout(60_000);
        if (fields[0].contains("gzip") || fields[0].contains("deflate")) {
            template.setBeforePublishPostProcessors(fields[0].contains("gzip") ? new GZipPostProcessor() : new DeflaterPostProcessor());
        }
        int id = fields[0].startsWith("plain") ? 0 : Integer.parseInt(fields[2]);
        MessagePostProcessor urgent = message -> {
            message.getMessageProperties().setPriority(7);
            return message;
        };
        switch (fields[0]) {
            case "mend" -> isMended = true;
            case "ask" -> {
                return ((Order) template.convertSendAndReceive(queue, Order.numbered(id))).describe();
            }
            case "ask briefly" -> {
                template.setReplyTimeout(500);
                return String.valueOf(template.convertSendAndReceive(queue, Order.numbered(id)));
            }
            case "plain ask" -> {
                return (String) template.convertSendAndReceive(queue, fields[2]);
            }
            case "plain text" -> template.convertAndSend(queue, fields[2]);
            case "plain object" -> template.convertAndSend(queue, new Date());
            case "refund" -> template.convertAndSend(queue, new Refund(id));
            case "urgent" -> template.convertAndSend(queue, Order.numbered(id), urgent);
            default -> {
                for (int next = id; next < id + (isBatch ? 3 : 1); next++) {
                    template.convertAndSend(queue, Order.numbered(next));
                }
            }
        }
        return "done";
    }
}
