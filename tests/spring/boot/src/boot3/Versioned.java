package judge;

import java.util.ArrayList;
import java.util.List;
import org.aopalliance.aop.Advice;
import org.springframework.amqp.rabbit.config.RetryInterceptorBuilder;
import org.springframework.amqp.rabbit.retry.MessageRecoverer;
import org.springframework.amqp.support.converter.Jackson2JsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.beans.BeanUtils;
import org.springframework.boot.autoconfigure.amqp.RabbitProperties;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.env.SpringApplicationJsonEnvironmentPostProcessor;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.retry.backoff.ExponentialBackOffPolicy;
import org.springframework.retry.support.RetryTemplate;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/** What is named otherwise in Spring Boot 3. */
final class Versioned {
    static MessageConverter json(String charset) {
        var converter = new Jackson2JsonMessageConverter("judge");
        converter.setDefaultCharset(charset);
        return converter;
    }

    static Advice recoverAtOnce(MessageRecoverer recoverer) {
        return RetryInterceptorBuilder.stateless().maxAttempts(1).recoverer(recoverer).build();
    }

    static void addApplicationJson(ConfigurableEnvironment environment) {
        new SpringApplicationJsonEnvironmentPostProcessor().postProcessEnvironment(environment, null);
    }

    static RabbitProperties properties(Binder binder) {
        return binder.bindOrCreate("spring.rabbitmq", RabbitProperties.class);
    }

    /** The milliseconds that Boot's own template sleeps for a call that always fails. */
    static List<Long> waits(RabbitProperties.Retry retry) {
        String name = RabbitProperties.class.getPackageName() + ".RetryTemplateFactory";
        Class<?> type = ClassUtils.resolveClassName(name, null);
        Object factory = BeanUtils.instantiateClass(type.getDeclaredConstructors()[0], List.of());
        var create = ReflectionUtils.findMethod(type, "createRetryTemplate", (Class<?>[]) null);
        var field = ReflectionUtils.findField(RetryTemplate.class, "backOffPolicy");
        create.setAccessible(true);
        field.setAccessible(true);
        var template = (RetryTemplate) ReflectionUtils.invokeMethod(create, factory, retry, null);
        List<Long> waits = new ArrayList<>();
        ((ExponentialBackOffPolicy) ReflectionUtils.getField(field, template)).setSleeper(waits::add);
        template.execute(context -> { throw new IllegalStateException(); }, context -> null);
        return waits;
    }
}
