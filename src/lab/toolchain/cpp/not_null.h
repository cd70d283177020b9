// Stops a call through a null pointer, raw or smart, in its caller.
template <class T>
auto agora_not_null(T &&pointer, int) -> decltype(void(pointer == nullptr), static_cast<T &&>(pointer)) {
  if (pointer == nullptr) __builtin_trap();
  return static_cast<T &&>(pointer);
}

// An iterator, or anything else that is never null.
template <class T>
T &&agora_not_null(T &&other, long) {
  return static_cast<T &&>(other);
}
