/* libgreenseg: segments nuclei and nodules without neural networks.
 *
 * Threads   A model is immutable, and any number of threads may use it concurrently. A session
 *           holds settings, scratch memory and the latest result, and is not thread-safe.
 * Errors    A function that can fail returns a status, and greenseg_message() gives the cause. A
 *           failure leaves the session usable, with its settings and without a result. No function
 *           throws, aborts or prints.
 * Memory    The caller owns the pixels and labels, and the library does not retain them. Pointers
 *           that a session returns are valid until its next greenseg_segment() or its destruction.
 * Geometry  The origin is the image's top-left corner. x increases to the right, and y downward.
 */
#ifndef GREENSEG_H
#define GREENSEG_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if !defined(_WIN32)
#define GREENSEG_API __attribute__((visibility("default")))
#elif defined(GREENSEG_BUILDING)
#define GREENSEG_API __declspec(dllexport)
#else
#define GREENSEG_API /* plain declarations work with both the import and the static library */
#endif

typedef struct greenseg_model greenseg_model;
typedef struct greenseg_session greenseg_session;

typedef enum {
  GREENSEG_OK = 0,
  GREENSEG_BAD_ARGUMENT, /* a null pointer, a value out of range, or the wrong modality */
  GREENSEG_BAD_MODEL,    /* the model is corrupt, or has a newer format version */
  GREENSEG_BAD_FILE,     /* the file cannot be read */
  GREENSEG_NO_MEMORY,
  GREENSEG_SYSTEM_ERROR /* for example, a thread cannot be created */
} greenseg_status;

/* Channels are named in memory order, and X is padding. 16-bit samples are aligned and in native
 * byte order, and may use any number of their bits. */
typedef enum {
  GREENSEG_GREY8 = 0,
  GREENSEG_GREY16,
  GREENSEG_RGB8,
  GREENSEG_BGR8,
  GREENSEG_RGBX8,
  GREENSEG_BGRX8,
  GREENSEG_RGB16,
  GREENSEG_GREY_FLOAT /* 32-bit floating point */
} greenseg_format;

typedef struct {
  const void* pixels; /* points to the top row */
  int32_t width, height;
  ptrdiff_t stride_bytes; /* the offset to the row below; negative for a bottom-up image */
  int32_t format;         /* a greenseg_format */
} greenseg_image;

/* A closed contour along pixel edges, which does not repeat its first corner. An object's first
 * ring is its exterior, and any others are holes. */
typedef struct {
  uint32_t id;
  uint32_t corner_count;
  const int32_t* corners; /* x, y, x, y, ... */
} greenseg_ring;

/* An annotated region. It contains the pixels that are inside an odd number of its rings. */
typedef struct {
  const double* corners;      /* x, y, x, y, ... of each ring in turn */
  const uint32_t* ring_sizes; /* the corner count of each ring, at least 3 */
  size_t ring_count;
  int32_t excluded; /* if nonzero, it is subtracted from the others and has no index or summary */
} greenseg_region;

/* An unknown statistic is NaN. Statistics in micrometres or millimetres require a pixel size. */
typedef struct {
  int64_t count;
  double median_area_px;
  double tissue_area_mm2, nuclei_per_mm2; /* for bright-field images only */
  double positive_percent;
  double h_score;              /* requires three thresholds */
  const int64_t* class_counts; /* one per class of the model, if classification is enabled */
} greenseg_summary;

/* A multiply-add counts as two operations, and each lane of a vector instruction as one. */
typedef struct {
  const char* name;
  uint64_t flops, integer_ops, bytes;
  double seconds; /* summed over the threads */
} greenseg_stage;

typedef struct {
  uint64_t flops, integer_ops, bytes;
  double cpu_seconds;
  double energy_j;
  const char* energy_method; /* begins with "measured" or "estimated" */
  double carbon_g;
  double equation_8_j; /* the estimate of the NS-GUSL paper's energy model */
  const greenseg_stage* stages;
  size_t stage_count;
} greenseg_cost;

/* ---- The library ---- */

GREENSEG_API const char* greenseg_version(void);

/* Returns the error message of this thread's latest failed call. It is never null. */
GREENSEG_API const char* greenseg_message(void);

/* Returns the instruction set in use, such as "neon", or null if GREENSEG_ISA names one that the
 * CPU does not support. */
GREENSEG_API const char* greenseg_code_path(void);

/* ---- Models. Opening takes a few milliseconds. *model is null after a failure. ---- */

/* On Windows the path is in UTF-8. */
GREENSEG_API greenseg_status greenseg_model_open(const char* path, greenseg_model** model);
GREENSEG_API greenseg_status greenseg_model_open_memory(const void* bytes, size_t size,
                                                        greenseg_model** model);

/* Sessions created from the model remain valid. `model` may be null. */
GREENSEG_API void greenseg_model_close(greenseg_model* model);

/* Returns JSON that describes the model and credits its training data. */
GREENSEG_API const char* greenseg_model_card(const greenseg_model* model);

/* Returns the name of the class with the zero-based `index`, or null if it is out of range. */
GREENSEG_API const char* greenseg_model_class(const greenseg_model* model, size_t index);

/* ---- Sessions. Settings persist until they are set again. A rejected one has no effect. ---- */

GREENSEG_API greenseg_status greenseg_session_create(const greenseg_model* model,
                                                     greenseg_session** session);
GREENSEG_API void greenseg_session_destroy(greenseg_session* session); /* accepts null */

/* `thread_count` is from 1 (the default) to 256. The threads exist only during a call, and their
 * number does not affect the result. */
GREENSEG_API greenseg_status greenseg_set_threads(greenseg_session* session, int32_t thread_count);

/* Either value may be 0 (the default) for unknown. An H&E model uses `diameter_px`, or else
 * `pixel_size_um`; a fluorescence model uses only `diameter_px`. Without a usable value the
 * scale is estimated, which takes longer. */
GREENSEG_API greenseg_status greenseg_set_scale(greenseg_session* session, double pixel_size_um,
                                                double diameter_px);

/* Sets the zero-based channel of fluorescent nuclei. In a colour image, 0 is red and 2 is blue.
 * With -1 (the default), the channel is selected automatically. */
GREENSEG_API greenseg_status greenseg_set_channel(greenseg_session* session, int32_t channel);

/* If `hold` is nonzero, the images are frames of a stream: an estimated scale is reused, and is
 * checked on every third frame. Each call of this function discards the cached scale. */
GREENSEG_API greenseg_status greenseg_set_hold(greenseg_session* session, int32_t hold);

/* If `force` is nonzero, an image that appears to be of another modality is segmented with a
 * warning instead of being rejected. */
GREENSEG_API greenseg_status greenseg_set_force(greenseg_session* session, int32_t force);

/* `grid_g_per_kwh` is the grid's carbon intensity in grams of CO2e per kWh (default 301).
 * `core_watts` is the power of one busy core, used if no sensor is readable; 0 (the default)
 * selects the board's profile. */
GREENSEG_API greenseg_status greenseg_set_energy(greenseg_session* session, double grid_g_per_kwh,
                                                 double core_watts);

/* If `classes` is nonzero, adds the columns "class", which is an index for
 * greenseg_model_class(), and "class_probability". This fails for a model without classes. */
GREENSEG_API greenseg_status greenseg_set_classes(greenseg_session* session, int32_t classes);

/* Adds the columns of a ring around each nucleus. `width_px` is from 1 to 100, or 0 (the
 * default) for no ring. */
GREENSEG_API greenseg_status greenseg_set_ring(greenseg_session* session, double width_px);

/* Adds the column "positive", which is the number of `thresholds` that the value in `column`
 * exceeds. `column` is a name such as "mean_intensity_1" or "ratio_1"; null means "dab_od". Pass
 * one threshold, or three in increasing order. A `threshold_count` of 0 restores the default:
 * 0.2, 0.4 and 0.6 for a DAB model, and otherwise no column. */
GREENSEG_API greenseg_status greenseg_set_positive(greenseg_session* session, const char* column,
                                                   const double* thresholds,
                                                   size_t threshold_count);

/* Keeps only the objects whose centroids are inside `regions`, which are copied. Adds the column
 * "region", a zero-based index among the regions that are not excluded; where regions overlap,
 * the smallest is used. A `region_count` of 0 (the default) selects the full image. */
GREENSEG_API greenseg_status greenseg_set_regions(greenseg_session* session,
                                                  const greenseg_region* regions,
                                                  size_t region_count);

/* ---- Segmenting ---- */

/* Writes width x height labels without padding: 0 for background, and ids from 1. `capacity` is
 * the number of elements in `labels`. Time and memory are linear in the pixel count. */
GREENSEG_API greenseg_status greenseg_segment(greenseg_session* session,
                                              const greenseg_image* image, uint32_t* labels,
                                              size_t capacity);

/* Works like greenseg_segment() for a frame of 1 to 64 channels, which are grey images of the
 * same size and format. */
GREENSEG_API greenseg_status greenseg_segment_channels(greenseg_session* session,
                                                       const greenseg_image* channels,
                                                       size_t channel_count, uint32_t* labels,
                                                       size_t capacity);

/* Segments the nuclei of a fluorescence z-stack as 3D objects. Channel c of plane z is the grey
 * image planes[z * channel_count + c]. Writes plane_count x height x width labels. The first
 * columns are x_px, y_px, z_px and volume_px, and the summary's median_area_px is the median
 * volume. Outlines are not available. */
GREENSEG_API greenseg_status greenseg_segment_stack(greenseg_session* session,
                                                    const greenseg_image* planes,
                                                    size_t plane_count, size_t channel_count,
                                                    uint32_t* labels, size_t capacity);

/* Returns the number of objects in the latest result, or 0 if there is no result. */
GREENSEG_API size_t greenseg_count(const greenseg_session* session);

/* Returns the latest result's warning with the zero-based `index`, or null if it is out of
 * range. Each is "unsuitable image", "uncertain scale", "out of focus", "saturated",
 * "looks like H&E" or "looks like DAB: try ihc". Later releases may add others. */
GREENSEG_API const char* greenseg_warning(const greenseg_session* session, size_t index);

/* The measurements are a row-major table, whose row i describes id i + 1. Lengths are in pixels.
 * The first columns are x_px, y_px and area_px, and a later one is confidence. The column count
 * depends on the model and on the image's channels. */
GREENSEG_API size_t greenseg_column_count(const greenseg_session* session);
GREENSEG_API const char* greenseg_column_name(const greenseg_session* session,
                                              size_t column); /* null if out of range */
GREENSEG_API const double* greenseg_measurements(const greenseg_session* session);

/* Returns the statistics of one region, or of the entire result if `region` is -1. Returns null
 * if the region does not exist. */
GREENSEG_API const greenseg_summary* greenseg_get_summary(const greenseg_session* session,
                                                          ptrdiff_t region);

/* Traces the contours of the labels that the latest greenseg_segment() wrote. The rings are
 * sorted by id. The next call of this function also invalidates them. */
GREENSEG_API greenseg_status greenseg_outlines(greenseg_session* session, const uint32_t* labels,
                                               const greenseg_ring** rings, size_t* ring_count);

/* Writes the labels of the latest result's cells, each of which is a nucleus with its ring.
 * Requires greenseg_set_ring(). Pass these labels to greenseg_outlines() to trace the cells. */
GREENSEG_API greenseg_status greenseg_cell_labels(greenseg_session* session, uint32_t* labels,
                                                  size_t capacity);

/* Returns the cost of the latest result, or null if there is no result. */
GREENSEG_API const greenseg_cost* greenseg_get_cost(const greenseg_session* session);

#ifdef __cplusplus
}
#endif
#endif
