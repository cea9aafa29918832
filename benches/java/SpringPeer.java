import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.AsyncAnnotationAdvisor;
import org.springframework.scheduling.annotation.AsyncResult;

/**
 * Bursts of {@code @Async} calls. The arguments are the thread count, the batch size and the round
 * duration in nanoseconds. Each line of input starts a round, which prints its seconds per call.
 */
public class SpringPeer {
    public interface Service {
        @Async
        Future<Long> computeResult(long input);
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(Integer.parseInt(arguments[0]));
        int batchSize = Integer.parseInt(arguments[1]);
        long roundNanos = Long.parseLong(arguments[2]);

        // The proxy and interceptor that @EnableAsync sets up.
        ProxyFactory factory = new ProxyFactory(new Service() {
            public Future<Long> computeResult(long input) {
                return new AsyncResult<>(input * 2 + 1);
            }
        });
        factory.addAdvisor(new AsyncAnnotationAdvisor(pool, null));
        Service service = (Service) factory.getProxy(Service.class.getClassLoader());

        try (BufferedReader requests = new BufferedReader(new InputStreamReader(System.in))) {
            while (requests.readLine() != null) {
                System.out.println(runRound(service, batchSize, roundNanos));
            }
        } finally {
            pool.shutdown();
        }
    }

    static double runRound(Service service, int batchSize, long roundNanos) throws Exception {
        List<Future<Long>> futures = new ArrayList<>(batchSize);
        long startedAt = System.nanoTime();
        long callCount = 0;
        do {
            futures.clear();
            for (int input = 0; input < batchSize; input++) {
                futures.add(service.computeResult(input));
            }
            for (int input = 0; input < batchSize; input++) {
                if (futures.get(input).get() != input * 2L + 1) {
                    throw new AssertionError("wrong result for input " + input);
                }
            }
            callCount += batchSize;
        } while (System.nanoTime() - startedAt < roundNanos);
        return (System.nanoTime() - startedAt) / 1e9 / callCount;
    }
}
