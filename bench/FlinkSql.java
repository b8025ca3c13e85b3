import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs its arguments as streaming SQL, and prints the seconds that the last one's job took once it was submitted. */
public class FlinkSql {
    public static void main(String[] statements) throws Exception {
        Configuration options = new Configuration();
        options.setString("parallelism.default", String.valueOf(Runtime.getRuntime().availableProcessors()));
        options.setString("table.local-time-zone", "UTC");
        for (String listener : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
            options.setString(listener, "127.0.0.1");
        }
        TableEnvironment tables = TableEnvironment.create(
                EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(options).build());
        TableResult last = null;
        for (String statement : statements) {
            last = tables.executeSql(statement);
        }
        long start = System.nanoTime();
        last.await();
        System.out.println((System.nanoTime() - start) / 1e9);
        System.exit(0);
    }
}
