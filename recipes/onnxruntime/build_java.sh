set -euo pipefail
binding=source/java/src/main
mkdir -p classes generated "$PREFIX/lib" "$PREFIX/share/java"

find $binding/java $binding/jvm -name '*.java' | sort >classes.txt
javac --release 8 -nowarn -h generated -d classes @classes.txt
# A fixed date keeps the jar the same from one build to the next.
jar --create --date 2000-01-01T00:00:00Z --file "$PREFIX/share/java/onnxruntime.jar" -C classes .

# The binding asks for the C API of its own release, which later libraries still serve. CMake would write this header.
echo '#define ORT_VERSION "1.21.0"' >generated/onnxruntime_config.h
jdk=$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")")
$CC $CFLAGS -shared -fPIC -DUSE_CUDA -Igenerated -I"$jdk/include" -I"$jdk/include/linux" \
    -Isource/include -Isource/include/onnxruntime/core/session -Isource/orttraining/orttraining/training_api/include \
    $binding/native/*.c $LDFLAGS -lonnxruntime -o "$PREFIX/lib/libonnxruntime4j_jni.so"
