import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtSession;
import java.io.ByteArrayOutputStream;
import java.util.Arrays;
import java.util.Map;

/** Runs the model y = x + x, which it writes itself as a protocol buffer. The field numbers are ONNX's. */
public class TinyModel {
  static byte[] number(int field, int value) {
    return new byte[] {(byte) (field << 3), (byte) value};
  }

  /** Every part here is shorter than 128 bytes, so its length takes one. */
  static byte[] message(int field, byte[]... parts) {
    byte[] body = joined(parts);
    return joined(new byte[] {(byte) (field << 3 | 2), (byte) body.length}, body);
  }

  static byte[] text(int field, String value) {
    return message(field, value.getBytes());
  }

  static byte[] joined(byte[]... parts) {
    ByteArrayOutputStream all = new ByteArrayOutputStream();
    for (byte[] part : parts) all.writeBytes(part);
    return all.toByteArray();
  }

  static byte[] threeFloats(int field, String name) {
    byte[] shape = message(2, message(1, number(1, 3)));
    return message(field, text(1, name), message(2, message(1, number(1, 1), shape)));
  }

  public static void main(String[] arguments) throws Exception {
    byte[] node = message(1, text(1, "x"), text(1, "x"), text(2, "y"), text(4, "Add"));
    byte[] graph = message(7, node, text(2, "twice"), threeFloats(11, "x"), threeFloats(12, "y"));
    byte[] irVersion = number(1, 8);
    byte[] operatorSet = message(8, number(2, 13));

    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    try (OrtSession session = environment.createSession(joined(irVersion, graph, operatorSet));
        OnnxTensor x = OnnxTensor.createTensor(environment, new float[] {1, 2, 3});
        OrtSession.Result result = session.run(Map.of("x", x))) {
      System.out.println(Arrays.toString((float[]) result.get(0).getValue()));
    }
  }
}
