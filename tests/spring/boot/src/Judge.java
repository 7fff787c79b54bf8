package judge;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZonedDateTime;
import java.util.Arrays;
import java.util.StringJoiner;
import java.util.function.Function;
import org.springframework.scheduling.support.CronExpression;

/**
 * Real Spring, for rmq to be compared with. The first argument is config, cron, wire or, on Boot 4,
 * bench. All but the last answer each line of standard input, whose fields have tabs between them.
 */
public final class Judge {
    public static void main(String[] arguments) throws Exception {
        String[] rest = Arrays.copyOfRange(arguments, 1, arguments.length);
        switch (arguments[0]) {
            case "config" -> answer(Reading::of);
            case "cron" -> answer(Judge::firings);
            case "wire" -> answer(Wire.start(rest)::obey);
            default -> Class.forName("judge.Bench").getDeclaredMethod("run", String[].class).invoke(null, (Object) rest);
        }
        System.exit(0);
    }

    private static void answer(Function<String[], String> answer) {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        input.lines().forEach(line -> {
            try {
                System.out.println("answer\t" + answer.apply(line.split("\t", -1)));
            } catch (RuntimeException error) {
                System.out.println("answer\trefused: " + error.toString().replace('\n', ' '));
            }
        });
    }

    /** From an expression, a zone, a start and a count: the firings, in seconds since 1970. */
    private static String firings(String[] fields) {
        CronExpression cron = CronExpression.parse(fields[0]);
        ZonedDateTime time = Instant.ofEpochSecond(Long.parseLong(fields[2])).atZone(ZoneId.of(fields[1]));
        var firings = new StringJoiner(" ");
        for (int left = Integer.parseInt(fields[3]); left > 0 && (time = cron.next(time)) != null; left--) {
            firings.add(Long.toString(time.toEpochSecond()));
        }
        return firings.toString();
    }
}
