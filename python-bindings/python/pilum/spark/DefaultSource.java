// Spark finds this class for the format "pilum". It is compiled by Janino, so it has no generics and no lambdas.
package pilum;

import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.read.SupportsPushDownFilters;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.execution.datasources.v2.python.PythonDataSourceCreationResult;
import org.apache.spark.sql.execution.datasources.v2.python.PythonDataSourceV2;
import org.apache.spark.sql.execution.datasources.v2.python.PythonScanBuilder;
import org.apache.spark.sql.execution.datasources.v2.python.PythonTable;
import org.apache.spark.sql.sources.Filter;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import scala.Option;
import scala.Product;

/**
 * Spark's provider of Python data sources, with a plan for each scan.
 *
 * Spark's own keeps one plan for all scans of a loaded frame. So after frame.filter(...) has run, the frame itself and
 * every other filter of it would give that filter's rows.
 */
public class DefaultSource extends PythonDataSourceV2 {
    static final String PYTHON_NAME = "pilum_python";

    public void setShortName(String format) {
        super.setShortName(PYTHON_NAME);
    }

    public Table getTable(StructType schema, Transform[] partitioning, Map properties) {
        return new LoadedTable(this, schema);
    }

    static class LoadedTable extends PythonTable {
        private final PythonDataSourceV2 loaded;

        LoadedTable(PythonDataSourceV2 loaded, StructType schema) {
            super(loaded, PYTHON_NAME, schema);
            this.loaded = loaded;
        }

        public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
            return new Builder(loaded, schema(), options);
        }
    }

    /** Has a plan of its own, but the loaded frame's Python object, and so its version. */
    static class OneScan extends PythonDataSourceV2 {
        private final PythonDataSourceV2 loaded;

        OneScan(PythonDataSourceV2 loaded) {
            this.loaded = loaded;
            setShortName(PYTHON_NAME);
        }

        public PythonDataSourceCreationResult getOrCreateDataSourceInPython(
                String name, CaseInsensitiveStringMap options, Option schema) {
            return loaded.getOrCreateDataSourceInPython(name, options, schema);
        }
    }

    /** Plans once both the filters and the columns are known. Spark still checks the rows that it gets. */
    static class Builder implements SupportsPushDownFilters, SupportsPushDownRequiredColumns {
        private final PythonDataSourceV2 loaded;
        private final CaseInsensitiveStringMap options;
        private StructType columns;
        private Filter[] filters = new Filter[0];

        Builder(PythonDataSourceV2 loaded, StructType columns, CaseInsensitiveStringMap options) {
            this.loaded = loaded;
            this.columns = columns;
            this.options = options;
        }

        public Filter[] pushFilters(Filter[] offered) {
            List intact = new ArrayList();
            for (Filter filter : offered) {
                if (Values.reachPythonIntact(filter)) {
                    intact.add(filter);
                }
            }
            filters = (Filter[]) intact.toArray(new Filter[0]);
            return offered;
        }

        public Filter[] pushedFilters() {
            return filters;
        }

        public void pruneColumns(StructType required) {
            List names = Arrays.asList(required.fieldNames());
            StructType kept = new StructType();
            StructField narrowest = null;
            for (StructField field : columns.fields()) {
                if (names.contains(field.name())) {
                    kept = kept.add(field);
                }
                if (narrowest == null || field.dataType().defaultSize() < narrowest.dataType().defaultSize()) {
                    narrowest = field;
                }
            }
            // A batch with no column would not say how many rows it has.
            columns = kept.fields().length == 0 && narrowest != null ? kept.add(narrowest) : kept;
        }

        public Scan build() {
            PythonScanBuilder builder = new PythonScanBuilder(new OneScan(loaded), PYTHON_NAME, columns, options);
            if (filters.length > 0) {
                builder.pushFilters(filters);
            }
            return builder.build();
        }
    }

    /**
     * Some values of a filter change on their way to Python, or fail the query there.
     *
     * Decimals are rounded to 28 digits, and bytes that are not UTF-8 are replaced. Early days and times pass through
     * Java's old calendar, which lacks some of them, and Python has no year after 9999.
     */
    static class Values {
        static final int MOST_DIGITS = 28;
        static final long FIRST_DAY = LocalDate.of(1901, 1, 1).toEpochDay();
        static final long LAST_DAY = LocalDate.of(9999, 12, 29).toEpochDay();
        static final long SECONDS_IN_DAY = 86400L;

        static boolean reachPythonIntact(Object value) {
            if (value instanceof Product) {
                Product filter = (Product) value;
                Object[] parts = new Object[filter.productArity()];
                for (int at = 0; at < parts.length; at++) {
                    parts[at] = filter.productElement(at);
                }
                return reachPythonIntact(parts);
            }
            if (value instanceof Object[]) {
                for (Object part : (Object[]) value) {
                    if (!reachPythonIntact(part)) {
                        return false;
                    }
                }
                return true;
            }
            if (value instanceof BigDecimal) {
                return ((BigDecimal) value).stripTrailingZeros().precision() <= MOST_DIGITS;
            }
            if (value instanceof String) {
                return ((String) value).indexOf(0xFFFD) < 0;
            }
            if (value instanceof Date) {
                return isUsualDay(((Date) value).getTime() / 1000 / SECONDS_IN_DAY);
            }
            if (value instanceof Instant) {
                return isUsualDay(((Instant) value).getEpochSecond() / SECONDS_IN_DAY);
            }
            if (value instanceof LocalDateTime) {
                return isUsualDay(((LocalDateTime) value).toLocalDate().toEpochDay());
            }
            return !(value instanceof LocalDate) || isUsualDay(((LocalDate) value).toEpochDay());
        }

        static boolean isUsualDay(long sinceEpoch) {
            return FIRST_DAY <= sinceEpoch && sinceEpoch <= LAST_DAY;
        }
    }
}
