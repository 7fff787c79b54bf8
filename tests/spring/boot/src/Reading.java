package judge;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import org.springframework.boot.context.config.ConfigDataEnvironmentPostProcessor;
import org.springframework.boot.context.properties.bind.Bindable;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.context.properties.source.ConfigurationPropertySources;
import org.springframework.core.env.StandardEnvironment;
import org.springframework.core.env.SystemEnvironmentPropertySource;

/** What Spring Boot makes of the files in the working directory, and of some variables. */
final class Reading {
    /** Each field is NAME=VALUE. */
    @SuppressWarnings("removal")
    static String of(String[] fields) {
        Map<String, Object> variables = new HashMap<>();
        for (String field : fields) {
            String[] halves = field.split("=", 2);
            if (halves.length == 2) {
                variables.put(halves[0], halves[1]);
            }
        }
        var environment = new StandardEnvironment();
        String name = StandardEnvironment.SYSTEM_ENVIRONMENT_PROPERTY_SOURCE_NAME;
        environment.getPropertySources().replace(name, new SystemEnvironmentPropertySource(name, variables));
        ConfigurationPropertySources.attach(environment);
        Versioned.addApplicationJson(environment);
        ConfigDataEnvironmentPostProcessor.applyTo(environment);

        Binder binder = Binder.get(environment);
        var rabbit = Versioned.properties(binder);
        var listener = rabbit.getListener().getSimple();
        var heartbeat = rabbit.getRequestedHeartbeat();
        var timeout = rabbit.getConnectionTimeout();
        Object[] reading = {
            rabbit.determineAddresses(),
            rabbit.getSsl().determineEnabled(),
            rabbit.determineUsername(),
            rabbit.determinePassword(),
            Objects.requireNonNullElse(rabbit.determineVirtualHost(), "/"),
            heartbeat == null ? 15 : heartbeat.toSeconds(),
            timeout == null ? 10_000 : timeout.toMillis(),
            listener.getPrefetch(),
            listener.getMaxConcurrency() == null ? listener.getConcurrency() : listener.getMaxConcurrency(),
            listener.isAutoStartup(),
            binder.bind("spring.application.name", String.class).orElse(null),
            binder.bind("app.max-size", String.class).orElse(null),
            binder.bind("app.regions", Bindable.listOf(String.class)).orElse(List.of()),
            new TreeMap<>(binder.bind("app.routes", Bindable.mapOf(String.class, String.class)).orElse(Map.of())),
            listener.getRetry().isEnabled() ? Versioned.waits(listener.getRetry()) : null,
        };
        return String.join("\t", java.util.Arrays.stream(reading).map(String::valueOf).toList());
    }
}
