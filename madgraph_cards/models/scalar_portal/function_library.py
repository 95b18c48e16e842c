from .object_library import Function

complexconjugate = Function(name="complexconjugate", arguments=("z",), expr="z.conjugate()")
