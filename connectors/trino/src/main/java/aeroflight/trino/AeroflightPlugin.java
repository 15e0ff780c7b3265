package aeroflight.trino;

import static io.trino.spi.StandardErrorCode.CONFIGURATION_INVALID;

import io.trino.plugin.base.Versions;
import io.trino.spi.Plugin;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.Connector;
import io.trino.spi.connector.ConnectorContext;
import io.trino.spi.connector.ConnectorFactory;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;

/** The entry point, which offers {@code connector.name=aeroflight}. */
public final class AeroflightPlugin implements Plugin {
    @Override
    public Iterable<ConnectorFactory> getConnectorFactories() {
        return List.of(new Factory());
    }

    private static final class Factory implements ConnectorFactory {
        @Override
        public String getName() {
            return "aeroflight";
        }

        @Override
        public Connector create(String catalogName, Map<String, String> properties, ConnectorContext context) {
            Versions.checkStrictSpiVersionMatch(context, this);
            checkJvmFlags();
            return new AeroflightConnector(catalogName, Config.parse(properties), context.getTypeManager());
        }
    }

    /** Without these, Arrow fails only at the first read, with a message that names neither. */
    private static void checkJvmFlags() {
        if (!ByteBuffer.class.getModule().isOpen("java.nio", AeroflightPlugin.class.getModule())) {
            throw missingFlag("--add-opens=java.base/java.nio=ALL-UNNAMED");
        }
        if ("deny".equals(System.getProperty("sun.misc.unsafe.memory.access"))) {
            throw missingFlag("--sun-misc-unsafe-memory-access=allow");
        }
    }

    private static TrinoException missingFlag(String flag) {
        return new TrinoException(
                CONFIGURATION_INVALID,
                "The aeroflight connector needs a JVM flag. Add this line to etc/jvm.config on every node: " + flag);
    }
}
