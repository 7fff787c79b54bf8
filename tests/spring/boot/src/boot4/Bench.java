package judge;

import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** Spring's turn in the benchmark. The arguments are the work, a count, and Spring's own. */
@Configuration(proxyBeanMethods = false)
@EnableAutoConfiguration
class Bench {
    record Order(int id, long sent, String customer, int cents, String note) {
        static Order numbered(int id) {
            return new Order(id, System.nanoTime() / 1000, "customer-" + (1000 + id % 1000), 1999, NOTE);
        }
    }

    private static final String QUEUE = "bench", WARM = "bench.warm", NOTE = "x".repeat(174);
    /** So many messages come first, untimed, for the JIT compiler. */
    private static final int WARM_UP = 100_000;

    @Autowired RabbitTemplate template;
    @Autowired AmqpAdmin admin;
    @Autowired RabbitListenerEndpointRegistry listeners;
    private final AtomicInteger missing = new AtomicInteger();
    private volatile CompletableFuture<Long> complete;
    private volatile long startNanos, startCpu;

    @Bean
    static MessageConverter json() {
        return Versioned.json("UTF-8");
    }

    @RabbitListener(id = "warm", queues = WARM, autoStartup = "false")
    @RabbitListener(id = "timed", queues = QUEUE, autoStartup = "false")
    void note(Order order) {
        if (startNanos == 0) {
            startStopwatch();
        }
        if (missing.decrementAndGet() == 0) {
            complete.complete(ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now()));
        }
    }

    @RabbitListener(id = "echo", queues = QUEUE, autoStartup = "false")
    Order echo(Order order) {
        return order;
    }

    static void run(String[] arguments) throws Exception {
        try (var context = SpringApplication.run(Bench.class, arguments)) {
            System.out.println(context.getBean(Bench.class).time(arguments[0], Integer.parseInt(arguments[1])));
        }
    }

    private String time(String work, int count) throws Exception {
        String more = "";
        if (work.equals("FirstMessage")) {
            long micros = consume("timed", 1) - Long.parseLong(System.getenv("BENCH_SPAWNED"));
            return "{\"first_millis\":" + micros / 1000.0 + "," + usage() + "}";
        } else if (work.equals("Request")) {
            listeners.getListenerContainer("echo").start();
            request(WARM_UP / 5);
            long[] nanos = request(count);
            more = ",\"p50_micros\":" + nanos[count / 2] / 1000 + ",\"p99_micros\":" + nanos[count * 99 / 100] / 1000;
        } else {
            admin.declareQueue(new Queue(WARM));
            send(WARM, WARM_UP);
            if (work.equals("Consume")) {
                consume("warm", WARM_UP);
                consume("timed", count);
            } else {
                send(QUEUE, count);
            }
        }
        double perSecond = count * 1e9 / (System.nanoTime() - startNanos), cpu = (cpuNanos() - startCpu) / 1e3 / count;
        String result = String.format(Locale.ROOT, "{\"per_second\":%f,\"cpu_micros\":%f%s,%s}", perSecond, cpu, more, usage());
        listeners.getListenerContainer("warm").stop();
        admin.deleteQueue(WARM);
        return result;
    }

    /** Gives when the last one came, in microseconds since 1970. */
    private long consume(String listener, int count) {
        missing.set(count);
        startNanos = 0;
        complete = new CompletableFuture<>();
        listeners.getListenerContainer(listener).start();
        return complete.join();
    }

    /** With 1,000 unconfirmed at most. Within invoke, all go out on one channel. */
    private void send(String queue, int count) {
        var room = new Semaphore(1000);
        var refused = new AtomicInteger();
        startStopwatch();
        template.invoke(channel -> {
            for (int id = 0; id < count; id++) {
                room.acquireUninterruptibly();
                var correlation = new CorrelationData(Integer.toString(id));
                correlation.getFuture().thenAccept(confirm -> {
                    refused.addAndGet(confirm.ack() ? 0 : 1);
                    room.release();
                });
                channel.convertAndSend("", queue, Order.numbered(id), correlation);
            }
            room.acquireUninterruptibly(1000);
            return null;
        });
        if (refused.get() > 0) {
            throw new IllegalStateException(refused + " messages were refused");
        }
    }

    /** Gives the latencies, sorted. */
    private long[] request(int count) {
        long[] nanos = new long[count];
        startStopwatch();
        for (int id = 0; id < count; id++) {
            long start = System.nanoTime();
            if (((Order) template.convertSendAndReceive(QUEUE, Order.numbered(id))).id() != id) {
                throw new IllegalStateException("the wrong reply");
            }
            nanos[id] = System.nanoTime() - start;
        }
        Arrays.sort(nanos);
        return nanos;
    }

    private void startStopwatch() {
        startCpu = cpuNanos();
        startNanos = System.nanoTime();
    }

    private static long cpuNanos() {
        return ((com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
    }

    private static String usage() throws Exception {
        String status = Files.readString(Path.of("/proc/self/status"));
        long kilobytes = Long.parseLong(status.replaceAll("(?s).*VmHWM:\\s*(\\d+).*", "$1"));
        return "\"peak_megabytes\":" + kilobytes * 1024 / 1e6 + ",\"threads\":" + status.replaceAll("(?s).*Threads:\\s*(\\d+).*", "$1");
    }
}
