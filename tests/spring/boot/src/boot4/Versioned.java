package judge;

import java.util.List;
import java.util.stream.LongStream;
import org.aopalliance.aop.Advice;
import org.springframework.amqp.rabbit.config.RetryInterceptorBuilder;
import org.springframework.amqp.rabbit.retry.MessageRecoverer;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.rabbitmq.autoconfigure.RabbitProperties;
import org.springframework.boot.retry.RetryPolicySettings;
import org.springframework.boot.support.SpringApplicationJsonEnvironmentPostProcessor;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.util.ReflectionUtils;
import org.springframework.util.backoff.BackOffExecution;

/** What is named otherwise in Spring Boot 4. */
final class Versioned {
    static MessageConverter json(String charset) {
        var converter = new JacksonJsonMessageConverter("judge");
        converter.setDefaultCharset(charset);
        return converter;
    }

    static Advice recoverAtOnce(MessageRecoverer recoverer) {
        return RetryInterceptorBuilder.stateless().maxRetries(0).recoverer(recoverer).build();
    }

    static void addApplicationJson(ConfigurableEnvironment environment) {
        new SpringApplicationJsonEnvironmentPostProcessor().postProcessEnvironment(environment, null);
    }

    static RabbitProperties properties(Binder binder) {
        return binder.bindOrCreate("spring.rabbitmq", RabbitProperties.class);
    }

    /** The milliseconds that Boot's own policy waits for a call that always fails. */
    static List<Long> waits(RabbitProperties.Retry retry) {
        var initialize = ReflectionUtils.findMethod(RabbitProperties.Retry.class, "initializeRetryPolicySettings");
        initialize.setAccessible(true);
        var settings = (RetryPolicySettings) ReflectionUtils.invokeMethod(initialize, retry);
        BackOffExecution backOff = settings.createRetryPolicy().getBackOff().start();
        return LongStream.generate(backOff::nextBackOff).takeWhile(wait -> wait != BackOffExecution.STOP).boxed().toList();
    }
}
