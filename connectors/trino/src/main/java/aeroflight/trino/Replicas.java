package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.CONFIGURATION_INVALID;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.TlsChannelCredentials;
import io.grpc.netty.NettyChannelBuilder;
import io.trino.spi.TrinoException;
import java.io.IOException;
import java.net.URI;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightGrpcUtils;
import org.apache.arrow.flight.FlightRuntimeException;
import org.apache.arrow.memory.BufferAllocator;

/** The connections to the gateway's replicas. Each URL may name several, through DNS. */
final class Replicas implements AutoCloseable {
    /** Room for a batch in flight on each stream. */
    private static final int WINDOW_BYTES = 4 << 20;
    /** A replica that vanishes without closing its sockets is noticed after twice this. */
    private static final int KEEP_ALIVE_SECONDS = 30;

    private final Config config;
    private final BufferAllocator allocator;
    private final ExecutorService executor;
    private final List<ManagedChannel> channels = new CopyOnWriteArrayList<>();
    private final List<FlightClient> planners;
    private final List<FlightClient> carriers;
    private final AtomicInteger planner = new AtomicInteger();
    private final AtomicInteger turn =
            new AtomicInteger(ThreadLocalRandom.current().nextInt());

    Replicas(Config config, BufferAllocator allocator, ExecutorService executor) {
        this.config = config;
        this.allocator = allocator;
        this.executor = executor;
        this.planners = connect("pick_first");
        this.carriers = connect("round_robin");
    }

    /** Replicas infer types apart, so planning stays with one of them for as long as it answers. */
    <T> T plan(Function<FlightClient, T> call) {
        return firstAvailable(planners, planner.get(), client -> {
            T result = call.apply(client);
            planner.set(planners.indexOf(client));
            return result;
        });
    }

    /** Spreads the calls that carry rows. The call must be safe to repeat. */
    <T> T carry(Function<FlightClient, T> call) {
        return firstAvailable(carriers, turn.getAndIncrement(), call);
    }

    private static <T> T firstAvailable(List<FlightClient> clients, int first, Function<FlightClient, T> call) {
        // The first is tried twice, since its name may stand for further replicas.
        for (int attempt = 0; ; attempt++) {
            try {
                return call.apply(clients.get(Math.floorMod(first + attempt, clients.size())));
            } catch (FlightRuntimeException e) {
                if (!Errors.isUnavailable(e) || attempt == clients.size()) {
                    throw Errors.translate(e);
                }
            }
        }
    }

    private List<FlightClient> connect(String balancing) {
        return config.urls().stream()
                .map(url -> {
                    ManagedChannel channel = NettyChannelBuilder.forTarget(
                                    "dns:///" + url.getAuthority(), credentials(url))
                            .defaultLoadBalancingPolicy(balancing)
                            .disableServiceConfigLookUp()
                            // A retry would send batches again after their buffers were freed.
                            .disableRetry()
                            .executor(executor)
                            .offloadExecutor(executor)
                            .initialFlowControlWindow(WINDOW_BYTES)
                            .maxInboundMessageSize(Integer.MAX_VALUE)
                            .keepAliveTime(KEEP_ALIVE_SECONDS, SECONDS)
                            .keepAliveTimeout(KEEP_ALIVE_SECONDS, SECONDS)
                            .build();
                    channels.add(channel);
                    return FlightGrpcUtils.createFlightClient(allocator, channel);
                })
                .toList();
    }

    private ChannelCredentials credentials(URI url) {
        if (!Config.isTls(url)) {
            return InsecureChannelCredentials.create();
        }
        try {
            TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
            if (config.trustedCertificates().isPresent()) {
                tls.trustManager(config.trustedCertificates().get());
            }
            if (config.clientCertificate().isPresent()) {
                tls.keyManager(
                        config.clientCertificate().get(), config.clientKey().orElseThrow());
            }
            return tls.build();
        } catch (IOException e) {
            throw new TrinoException(CONFIGURATION_INVALID, "Cannot read an aeroflight.tls file: " + e.getMessage(), e);
        }
    }

    @Override
    public void close() {
        channels.forEach(ManagedChannel::shutdownNow);
    }
}
